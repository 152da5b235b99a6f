package openstackapi

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
)

const (
	// pageSize is the most that Nova and Octavia give by default.
	pageSize = "1000"
	maxPages = 10_000
)

type link struct{ Rel, Href string }

// list reads every page of a collection, which replies hold under key.
func list[T any](ctx context.Context, c *Cloud, r request, key string) ([]T, error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, r.query)
	r.query = query
	var all, page []T
	var links []link
	r.read = func(body *json.Decoder) error {
		page, links = nil, nil
		// Octavia's members are written back, so nothing of them may be dropped.
		return decodeKeys(body, key, map[string]any{key: &page, key + "_links": &links}, r.service != octavia)
	}
	for seen := map[string]bool{}; len(seen) < maxPages; {
		if err := c.send(ctx, r); err != nil {
			return nil, err
		}
		all = append(all, page...)
		marker, more := nextMarker(links)
		if !more || len(page) == 0 {
			return all, nil
		}
		if marker == "" || seen[marker] {
			break
		}
		seen[marker] = true
		query.Set("marker", marker)
	}
	return nil, fmt.Errorf("%s: the pages of %s do not end; check for a proxy that drops the query", r.op.Name, r.path)
}

// nextMarker takes only the marker from the link. Behind a proxy its host is
// often wrong, and Octavia leaves the filters out of it.
func nextMarker(links []link) (marker string, more bool) {
	for _, l := range links {
		if l.Rel == "next" {
			if next, err := url.Parse(l.Href); err == nil {
				marker = next.Query().Get("marker")
			}
			return marker, true
		}
	}
	return "", false
}
