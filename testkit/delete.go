package testkit

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Delete deletes the object with obj's UID, or, if obj has none, the one that has
// its name now. It never deletes a later object of the same name: meeting one is
// a Conflict error. Other conflicts are retried. NotFound is an error, as it is
// for the client, unless the call's own lost request may have done the deleting.
func Delete(ctx context.Context, c client.Client, obj client.Object, opts ...DeleteOption) error {
	o, err := newObjectCall(ctx, "delete", c, obj, asOptions(opts))
	if err != nil {
		return err
	}
	request := (&client.DeleteOptions{}).ApplyOptions(o.delete)
	var only client.Preconditions
	if request.Preconditions != nil {
		only = client.Preconditions(*request.Preconditions)
	}
	if uid := obj.GetUID(); only.UID == nil && uid != "" {
		only.UID = &uid
	}
	return o.repeat(func() error {
		if only.UID == nil {
			uid, err := o.currentUID()
			if err != nil {
				return err
			}
			only.UID = &uid
		}
		err := o.write(func(ctx context.Context) error { return c.Delete(ctx, obj, request, only) })
		switch {
		case o.inDoubt && (apierrors.IsNotFound(err) || failedPrecondition(err, "UID")):
			return nil
		case isCurable(err) && !failedPrecondition(err, "ResourceVersion"):
			return again{err}
		}
		return err
	})
}

// currentUID doesn't take a cache's word that there is no such object.
func (o *objectCall) currentUID() (types.UID, error) {
	found, err := o.peek()
	if o.cacheMissed(err) {
		return "", again{err}
	}
	return found.GetUID(), err
}
