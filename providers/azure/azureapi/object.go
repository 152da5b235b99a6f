package azureapi

import (
	"bytes"
	"encoding/json"
)

// object is a resource as plain JSON, so that a write returns to Azure every
// property that it read, known to us or not.
type object map[string]any

func (o *object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(o))
}

// at returns the object at the end of a path of keys, or nil.
func (o object) at(path ...string) object {
	for _, key := range path {
		o, _ = o[key].(map[string]any)
	}
	return o
}

func (o object) text(key string) string {
	text, _ := o[key].(string)
	return text
}

func (o object) objects(key string) []object {
	items, _ := o[key].([]any)
	objects := make([]object, 0, len(items))
	for _, item := range items {
		if member, ok := item.(map[string]any); ok {
			objects = append(objects, member)
		}
	}
	return objects
}

func (o object) setObjects(key string, objects []object) {
	items := make([]any, len(objects))
	for i, member := range objects {
		items[i] = map[string]any(member)
	}
	o[key] = items
}
