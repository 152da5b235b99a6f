package nutanixapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	v3 "github.com/nutanix-cloud-native/prism-go-client/v3"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	pageSizeV4  = 100
	pageSizeV3  = 500
	maxEntities = 500_000
)

// listing is a whole collection, by ID.
type listing[T any] struct {
	items map[string]T
	// complete is false if Prism counted more entities than it listed, or if
	// the count changed between pages, which shifts entities out of sight.
	complete bool
}

// decoder reads one entity. It returns no ID for one that cannot be used.
type decoder[T any] func(json.RawMessage) (id string, item T)

func listV4[T any](ctx context.Context, c *client, op providers.Operation, namespace, path string, decode decoder[T]) (listing[T], error) {
	return collect(op, pageSizeV4, decode, func(number, _ int) ([]json.RawMessage, int, error) {
		result, err := c.v4(ctx, namespace, request{op: op, method: http.MethodGet, path: fmt.Sprintf("%s?$page=%d&$limit=%d", path, number, pageSizeV4)})
		if err != nil {
			return nil, 0, err
		}
		var page struct {
			Data     []json.RawMessage
			Metadata *struct{ TotalAvailableResults int }
		}
		if result.decode(op, &page) != nil || page.Metadata == nil {
			return nil, 0, notFromPrism(op)
		}
		return page.Data, page.Metadata.TotalAvailableResults, nil
	})
}

func listV3[T any](ctx context.Context, c *client, op providers.Operation, namespace, kind string, decode decoder[T]) (listing[T], error) {
	return collect(op, pageSizeV3, decode, func(_, offset int) ([]json.RawMessage, int, error) {
		body := v3.DSMetadata{Kind: &kind, Offset: new(int64(offset)), Length: new(int64(pageSizeV3))}
		result, err := c.v3(ctx, namespace, request{op: op, method: http.MethodPost, path: "/" + kind + "s/list", body: body})
		if err != nil {
			return nil, 0, err
		}
		var page struct {
			Entities []json.RawMessage
			Metadata *v3.ListMetadataOutput
		}
		if result.decode(op, &page) != nil || page.Metadata == nil {
			return nil, 0, notFromPrism(op)
		}
		return page.Entities, int(value(page.Metadata.TotalMatches)), nil
	})
}

// collect reads pages until one brings nothing new. The total can lag either
// way, so it ends a list only together with a short page.
func collect[T any](op providers.Operation, pageSize int, decode decoder[T], fetch func(number, offset int) ([]json.RawMessage, int, error)) (listing[T], error) {
	items, firstTotal, steady := map[string]T{}, 0, true
	for number, offset := 0, 0; offset <= maxEntities; number++ {
		entities, total, err := fetch(number, offset)
		if err != nil {
			return listing[T]{}, err
		}
		if number == 0 {
			firstTotal = total
		}
		steady = steady && (total == firstTotal || len(entities) == 0)
		before := len(items)
		for _, entity := range entities {
			if id, item := decode(entity); id != "" {
				items[id] = item
			}
		}
		offset += len(entities)
		if len(items) == before || len(entities) < pageSize && offset >= total {
			return listing[T]{items, steady && len(items) >= firstTotal}, nil
		}
	}
	return listing[T]{}, &providers.Error{Operation: op, Err: fmt.Errorf("the list has more than the limit of %d entries; use a role that covers fewer", maxEntities)}
}

// lenient decodes as much of an entity as it can: one odd field must not hide it.
func lenient[T any](entity json.RawMessage) (decoded T) {
	_ = json.Unmarshal(entity, &decoded)
	return decoded
}

// value reads one of the SDK's optional fields.
func value[T any](field *T) (v T) {
	if field != nil {
		v = *field
	}
	return v
}
