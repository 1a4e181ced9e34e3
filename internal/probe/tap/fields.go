package tap

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
)

const (
	mostChanged   = 12
	mostSnapshots = 10000
	fieldDepth    = 3
)

// snapshots remembers each written object's fields, to tell what the next write changes.
type snapshots struct {
	mu    sync.Mutex
	byUID map[string]snapshot
}

// snapshot has a checksum of each field's value, by the field's name, and all of the object's marks.
type snapshot struct {
	version  uint64
	encoding string
	fields   map[string]uint32
	marks    []probe.Mark
}

// update takes the response to a write, and returns the names of the fields that are different, and the new marks.
func (s *snapshots) update(object metav1.PartialObjectMetadata, data []byte, mediaType string) (changed []string, marks []probe.Mark) {
	version, err := strconv.ParseUint(object.ResourceVersion, 10, 64)
	if err != nil {
		return nil, nil
	}
	now := snapshot{version: version, encoding: object.Kind + " " + mediaType, fields: map[string]uint32{}}
	now.read(object, data, mediaType)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUID == nil || len(s.byUID) >= mostSnapshots {
		s.byUID = map[string]snapshot{}
	}
	before, known := s.byUID[string(object.UID)]
	if before.version >= version {
		return nil, nil
	}
	s.byUID[string(object.UID)] = now
	for _, fields := range []map[string]uint32{before.fields, now.fields} {
		for name := range fields {
			// Only metadata reads the same in every encoding.
			alike := before.encoding == now.encoding || strings.HasPrefix(name, "metadata.")
			if known && alike && before.fields[name] != now.fields[name] {
				changed = append(changed, name)
			}
		}
	}
	slices.Sort(changed)
	changed = slices.Compact(changed)
	for _, mark := range now.marks {
		if slices.Contains(changed, mark.Field) && !slices.Contains(before.marks, mark) {
			marks = append(marks, mark)
		}
	}
	// Finalizers and conditions come first, so that they aren't cut off.
	slices.SortFunc(marks, func(a, b probe.Mark) int {
		return cmp.Or(min(len(b.Value), 1)-min(len(a.Value), 1), strings.Compare(a.Field, b.Field))
	})
	return changed[:min(len(changed), mostChanged)], marks[:min(len(marks), mostChanged)]
}

func (s *snapshot) read(object metav1.PartialObjectMetadata, data []byte, mediaType string) {
	for _, name := range object.Finalizers {
		s.marks = append(s.marks, probe.Mark{Field: probe.FinalizersField, Value: name})
	}
	// The rest of the metadata is the server's to change.
	metadata, _ := json.Marshal(metav1.ObjectMeta{
		Labels: object.Labels, Annotations: object.Annotations, Finalizers: object.Finalizers, OwnerReferences: object.OwnerReferences,
	})
	s.addJSON("metadata", metadata, 1)
	if inject.IsProtobuf(mediaType) {
		s.addProtobuf(object.Kind, inject.Unwrap(data).Raw)
		return
	}
	var top map[string]json.RawMessage
	_ = json.Unmarshal(data, &top)
	for name, value := range top {
		if name != "metadata" {
			s.addJSON(name, value, 1)
		}
	}
}

// addJSON takes each condition for a field of its own, and any other list as a whole.
func (s *snapshot) addJSON(name string, value json.RawMessage, depth int) {
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case depth < fieldDepth && json.Unmarshal(value, &members) == nil:
		for member, value := range members {
			s.addJSON(name+"."+member, value, depth+1)
		}
	case strings.HasSuffix(name, ".conditions") && json.Unmarshal(value, &items) == nil:
		for _, item := range items {
			var condition struct{ Type, Status string }
			_ = json.Unmarshal(item, &condition)
			field := name + "[" + condition.Type + "]"
			s.fields[field] = crc32.ChecksumIEEE(item)
			s.marks = append(s.marks, probe.Mark{Field: field, Value: condition.Status})
		}
	default:
		s.fields[name] = crc32.ChecksumIEEE(value)
		if name != probe.FinalizersField && !slices.Contains(emptyJSON, string(value)) {
			s.marks = append(s.marks, probe.Mark{Field: name})
		}
	}
}

var emptyJSON = []string{"null", `""`, "0", "false", "[]", "{}"}

// topField names a field of a built-in kind, for which protobuf has only a number. The second is its data, or as
// a rule its spec, and the third its status.
func topField(kind string, number uint64) string {
	hasData := kind == "ConfigMap" || kind == "Secret"
	switch {
	case number == 2 && hasData:
		return "data"
	case number == 2:
		return "spec"
	case number == 3 && !hasData:
		return "status"
	}
	return "#" + strconv.FormatUint(number, 10)
}

// addProtobuf has no schema to go by, so the fields of a spec or a status go by number, as in "spec.#1".
func (s *snapshot) addProtobuf(kind string, message []byte) {
	eachField(message, func(top field) {
		switch name := topField(kind, top.number); name {
		case "data":
			eachField(top.value, func(key field) {
				if key.number == 1 {
					s.fields["data."+string(key.value)] = crc32.ChecksumIEEE(top.value)
					s.marks = append(s.marks, probe.Mark{Field: "data." + string(key.value)})
				}
			})
		case "spec", "status":
			eachField(top.value, func(f field) {
				name := name + ".#" + strconv.FormatUint(f.number, 10)
				_, repeated := s.fields[name]
				s.fields[name] = crc32.Update(s.fields[name]+1, crc32.IEEETable, f.value)
				if !repeated && len(bytes.Trim(f.value, "\x00")) > 0 {
					s.marks = append(s.marks, probe.Mark{Field: name})
				}
			})
		}
	})
}

// field is one of a protobuf message's. nested is set for a text or a message, and not for a number.
type field struct {
	number uint64
	value  []byte
	nested bool
}

// eachField stops at what isn't a number or a length with its bytes, the two that Kubernetes uses. It
// reports whether it has read the whole message.
func eachField(message []byte, visit func(field)) (whole bool) {
	for len(message) > 0 {
		tag, n := binary.Uvarint(message)
		if n <= 0 {
			return false
		}
		message = message[n:]
		value, n := binary.Uvarint(message)
		switch {
		case n > 0 && tag&7 == 0:
			visit(field{tag >> 3, message[:n], false})
			message = message[n:]
		case n > 0 && tag&7 == 2 && value <= uint64(len(message)-n):
			visit(field{tag >> 3, message[n:][:value], true})
			message = message[n:][value:]
		default:
			return false
		}
	}
	return true
}
