package testkit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Fetch is a poller for Eventually and Consistently. It differs from komega's Object
// in two ways: each poll returns a new copy and leaves obj alone, and an object that
// is gone is a result, for BeGone, and not an error. If obj has a UID, a later
// object of the same name counts as obj being gone. A missing name is an error, and so is
// a missing namespace for as long as some namespace has such an object.
func Fetch(ctx context.Context, c client.Reader, obj client.Object) func() (client.Object, error) {
	return func() (client.Object, error) {
		if isNil(obj) {
			return nil, errNilObject
		}
		now := blank(obj)
		err := c.Get(ctx, client.ObjectKeyFromObject(obj), now)
		if apierrors.IsNotFound(err) && obj.GetName() == "" {
			return nil, fmt.Errorf("testkit: the %s has no name", kindOf(obj))
		}
		if apierrors.IsNotFound(err) && obj.GetNamespace() == "" && existsInANamespace(ctx, c, obj) {
			return nil, fmt.Errorf("testkit: %s has no namespace, so it would never be found: set one", name(obj))
		}
		if apierrors.IsNotFound(err) || err == nil && obj.GetUID() != "" && now.GetUID() != obj.GetUID() {
			return &gone{&metav1.PartialObjectMetadata{}, name(obj)}, nil
		}
		return now, err
	}
}

// gone stands in for an object that doesn't exist. It has no fields that
// HaveField could find empty.
type gone struct {
	client.Object
	what string
}

// GomegaString is how other matchers show it.
func (g *gone) GomegaString() string { return g.what + ", which doesn't exist" }

// existsInANamespace reports whether some namespace has an object of obj's kind and name. A server
// refuses a read with no namespace, but a cache or a fake only says that it has no such object.
func existsInANamespace(ctx context.Context, c client.Reader, obj client.Object) bool {
	switch c := c.(type) {
	case client.Client:
		namespaced, unknown := c.IsObjectNamespaced(obj)
		kind, err := c.GroupVersionKindFor(obj)
		if err != nil || unknown == nil && !namespaced {
			return false
		}
		var all unstructured.UnstructuredList
		all.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		if c.List(ctx, &all) != nil {
			return namespaced
		}
		return slices.ContainsFunc(all.Items, func(u unstructured.Unstructured) bool { return u.GetName() == obj.GetName() && u.GetNamespace() != "" })
	case cache.Informers:
		informer, _ := c.GetInformer(ctx, blank(obj))
		shared, ok := informer.(interface{ GetStore() toolscache.Store })
		return ok && slices.ContainsFunc(shared.GetStore().ListKeys(), func(key string) bool { return strings.HasSuffix(key, "/"+obj.GetName()) })
	}
	return false
}
