package testkit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// GetResourceFunc returns a function that reads the object with that key into
// obj, for Gomega's Eventually or client-go's RetryOnConflict. Nothing of obj's
// earlier content survives a read, and a failed read leaves it as it was.
func GetResourceFunc(ctx context.Context, c client.Reader, key client.ObjectKey, obj client.Object) func() error {
	return func() error {
		if isNil(obj) {
			return errNilObject
		}
		// Decoding into obj itself could merge old map entries with new ones.
		fresh := blank(obj)
		if err := c.Get(ctx, key, fresh); err != nil {
			return err
		}
		assign(obj, fresh)
		return nil
	}
}

var errNilObject = errors.New("testkit: the object is nil; pass a pointer to one that has its name and namespace set")

func isNil(obj client.Object) bool { return obj == nil || reflect.ValueOf(obj).IsNil() }

func blank(obj client.Object) client.Object {
	fresh := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
	if kind := obj.GetObjectKind().GroupVersionKind(); !kind.Empty() {
		fresh.GetObjectKind().SetGroupVersionKind(kind)
	}
	return fresh
}

func assign(to, from client.Object) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }

// clone copies an unstructured object through JSON, since its own DeepCopy panics on the likes of
// a Go int or a []string, which a client sends without complaint.
func clone(obj client.Object) client.Object {
	u, isUnstructured := obj.(*unstructured.Unstructured)
	if !isUnstructured {
		return obj.DeepCopyObject().(client.Object)
	}
	copied := &unstructured.Unstructured{}
	data, err := json.Marshal(u.Object)
	if err != nil || json.Unmarshal(data, &copied.Object) != nil {
		copied.Object = maps.Clone(u.Object) // The client will say why it can't be sent.
	}
	return copied
}

// objectCall is a call about one object.
type objectCall struct {
	*call
	client client.Client
	obj    client.Object
	key    client.ObjectKey
	kind   schema.GroupVersionKind
	// owner is this call's own field manager, or "" for the client's.
	owner client.FieldOwner
}

func newObjectCall(ctx context.Context, verb string, c client.Client, obj client.Object, opts []Option) (*objectCall, error) {
	if isNil(obj) {
		return nil, errNilObject
	}
	kind, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return nil, fmt.Errorf("testkit: %s: %w", verb, err)
	}
	o := &objectCall{call: newCall(ctx, verb+" "+describe(kind.Kind, obj), opts), client: c, obj: obj, key: client.ObjectKeyFromObject(obj), kind: kind}
	if o.reader == nil {
		o.reader = c
	}
	if o.transient > 0 && !o.idempotent {
		// Past ten managers the server merges the oldest, by second and then by name.
		o.owner = client.FieldOwner(fmt.Sprintf("testkit-%x-%s", o.began.UnixNano(), rand.String(5)))
	}
	return o, nil
}

func describe(kind string, obj client.Object) string {
	name := obj.GetName()
	if name == "" {
		name = obj.GetGenerateName() + "*"
	}
	if obj.GetNamespace() != "" {
		name = obj.GetNamespace() + "/" + name
	}
	return kind + " " + name
}

// fetch reads the object into o.obj.
func (o *objectCall) fetch() error { return o.read(GetResourceFunc(o.ctx, o.reader, o.key, o.obj)) }

// peek reads the object as unstructured, which a manager's client by default
// fetches from the server and not from its cache.
func (o *objectCall) peek() (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.kind)
	return u, o.read(GetResourceFunc(o.ctx, o.reader, o.key, u))
}

// cacheMissed tells a cache's NotFound, which names the kind, from the server's,
// which names the resource.
func (o *objectCall) cacheMissed(err error) bool {
	details := statusOf(err).Details
	return apierrors.IsNotFound(err) && details != nil && details.Kind == o.kind.Kind
}

// adopt makes u the call's result.
func (o *objectCall) adopt(u *unstructured.Unstructured) error {
	o.inDoubt = false
	fresh := blank(o.obj)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, fresh); err != nil {
		return err
	}
	assign(o.obj, fresh)
	return nil
}

// signed reports whether u bears this call's field manager.
func (o *objectCall) signed(u *unstructured.Unstructured) bool {
	return o.owner != "" && slices.ContainsFunc(u.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == string(o.owner) })
}

// isQuotaConflict reports whether err is about a quota other than the object.
func (o *objectCall) isQuotaConflict(err error) bool {
	return isQuotaConflict(err) && (o.kind.GroupKind() != schema.GroupKind{Kind: "ResourceQuota"} || statusOf(err).Details.Name != o.key.Name)
}

// change calls mutate, which must leave the object's identity and version alone.
func (o *objectCall) change(mutate func() error) error {
	if mutate == nil {
		return errors.New("mutate is nil: make the change inside it, as the object is read again before each attempt")
	}
	version := o.obj.GetResourceVersion()
	if err := mutate(); err != nil {
		return fmt.Errorf("mutate: %w", err)
	}
	if o.obj.GetName() != o.key.Name || o.key.Namespace != "" && o.obj.GetNamespace() != "" && o.obj.GetNamespace() != o.key.Namespace || o.obj.GetResourceVersion() != version {
		return errors.New("mutate changed the name, namespace or resourceVersion: set fields of the object, and don't replace it with another copy")
	}
	return nil
}
