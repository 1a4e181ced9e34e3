package testkit

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// settle handles a conflict that follows an unanswered copy of the same write.
// Either that copy or a rival made the version after the one we read. Content
// can't say which, as two writers may both turn 4 into 5; the field manager can.
func (m *modification) settle(conflict error) error {
	if m.owner == "" {
		return conflict
	}
	now, err := m.peek()
	switch {
	case err != nil:
		return err
	case now.GetResourceVersion() == m.before.GetResourceVersion():
		return again{conflict} // Nobody has won yet, or the reader is behind.
	case m.signed(now):
		return m.adopt(now)
	}
	// A later writer may have taken our fields over.
	next, err := m.versionAfter(m.before.GetResourceVersion(), now)
	if err != nil {
		return fmt.Errorf("%w; the version that would tell can't be read: %s", conflict, err.Error())
	}
	switch {
	case m.signed(next):
		return m.adopt(now)
	case len(next.GetManagedFields()) == 0:
		return fmt.Errorf("%w; the object has no managedFields to tell by", conflict)
	case signedByAnother(m.before, next):
	// An unsigned version may still be ours: the server merges managers when there
	// are too many, and removing a field makes nobody its owner.
	case slices.ContainsFunc(next.GetManagedFields(), isMerged),
		lacks(content(m.obj), content(m.before)) && lacks(content(next), content(m.before)):
		return conflict
	}
	m.before, m.inDoubt = nil, false
	return again{conflict}
}

// lacks reports whether the JSON value after is without a map entry or list item
// that before has.
func lacks(after, before any) bool {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			if lacks(after[key], value) {
				return true
			}
		}
		return false
	case []any:
		after, _ := after.([]any)
		return slices.ContainsFunc(before, func(item any) bool {
			return !slices.ContainsFunc(after, func(other any) bool { return reflect.DeepEqual(item, other) })
		}) || len(after) < len(before)
	}
	return before != nil && after == nil
}

func isMerged(e metav1.ManagedFieldsEntry) bool { return e.Manager == "ancient-changes" }

func signedByAnother(before, after client.Object) bool {
	// A cache may have stripped them.
	return len(before.GetManagedFields()) > 0 && slices.ContainsFunc(after.GetManagedFields(), func(a metav1.ManagedFieldsEntry) bool {
		return !isMerged(a) && !slices.ContainsFunc(before.GetManagedFields(), func(b metav1.ManagedFieldsEntry) bool { return a.Manager == b.Manager && a.Time.Equal(b.Time) })
	})
}

// content leaves out what the server changes by itself on every write.
func content(obj client.Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(clone(obj)) // It has been encoded before.
	for _, name := range []string{"resourceVersion", "generation", "managedFields", "creationTimestamp"} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	delete(fields, "kind")
	delete(fields, "apiVersion")
	return fields
}

// versionAfter finds the version of the object that followed the given one, by
// bisecting over lists at exact resourceVersions. Unlike a watch, any live client
// can do that. The server keeps about five minutes of history.
func (o *objectCall) versionAfter(version string, later *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	low, err := strconv.ParseUint(version, 10, 64)
	for err == nil {
		var high uint64
		if high, err = strconv.ParseUint(later.GetResourceVersion(), 10, 64); err != nil {
			break
		}
		if high <= low {
			return nil, errors.New("the reader is behind")
		}
		if high == low+1 {
			return later, nil
		}
		middle := low + (high-low)/2
		var then *unstructured.Unstructured
		then, err = o.at(strconv.FormatUint(middle, 10))
		if err == nil && then.GetResourceVersion() == version {
			low = middle
		} else if err == nil {
			later = then
		}
	}
	return nil, err
}

func (o *objectCall) at(version string) (*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(o.kind.GroupVersion().WithKind(o.kind.Kind + "List"))
	err := o.read(func() error {
		return o.reader.List(o.ctx, list, client.InNamespace(o.key.Namespace), client.MatchingFields{"metadata.name": o.key.Name},
			&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: version, ResourceVersionMatch: metav1.ResourceVersionMatchExact}})
	})
	switch {
	case err != nil:
		return nil, err
	case list.GetResourceVersion() != version:
		return nil, errors.New("the reader is a cache; pass a live one with WithReader")
	case len(list.Items) != 1:
		return nil, errors.New("the object was deleted in between")
	}
	return &list.Items[0], nil
}
