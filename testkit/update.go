package testkit

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Update reads obj again, calls mutate, and writes obj. On a conflict it starts
// over from the read, so the change lands once and keeps what a rival wrote.
//
// Only obj's name and namespace count, and not its UID; changes made to it outside
// mutate are lost. mutate may run several times. On success obj holds what the
// server stored.
//
// Any other error, mutate's too, ends the call at once. The error names the object
// and the number of attempts, and wraps the last real error, so that
// apierrors.IsConflict and the like work on it. If ctx ended, it wraps that too.
func Update(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...Option) error {
	return modify(ctx, "update", c, obj, mutate, opts, update)
}

// UpdateStatus is Update for the status subresource.
func UpdateStatus(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...Option) error {
	return modify(ctx, "update the status of", c, obj, mutate, opts, func(ctx context.Context, o *objectCall, _ client.Object) error {
		return o.client.Status().Update(ctx, o.obj, ownerAs[client.SubResourceUpdateOption](o)...)
	})
}

// Patch is Update, but sends only what mutate changed, as a merge patch with an
// optimistic lock. So it keeps fields that obj's Go type doesn't know.
func Patch(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...Option) error {
	return modify(ctx, "patch", c, obj, mutate, opts, func(ctx context.Context, o *objectCall, before client.Object) error {
		return o.client.Patch(ctx, o.obj, lockedPatch(before), ownerAs[client.PatchOption](o)...)
	})
}

// PatchStatus is Patch for the status subresource.
func PatchStatus(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...Option) error {
	return modify(ctx, "patch the status of", c, obj, mutate, opts, func(ctx context.Context, o *objectCall, before client.Object) error {
		return o.client.Status().Patch(ctx, o.obj, lockedPatch(before), ownerAs[client.SubResourcePatchOption](o)...)
	})
}

// A merge patch replaces whole lists, so without the lock it would drop a rival's entries.
func lockedPatch(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// ownerAs returns the call's field manager as the client's option T, if it has one.
func ownerAs[T any](o *objectCall) []T {
	if o.owner == "" {
		return nil
	}
	return []T{any(o.owner).(T)}
}

// A sender writes o.obj, which was read as before.
type sender func(ctx context.Context, o *objectCall, before client.Object) error

func update(ctx context.Context, o *objectCall, _ client.Object) error {
	return o.client.Update(ctx, o.obj, ownerAs[client.UpdateOption](o)...)
}

func modify(ctx context.Context, verb string, c client.Client, obj client.Object, mutate func() error, opts []Option, send sender) error {
	o, err := newObjectCall(ctx, verb, c, obj, opts)
	if err != nil {
		return err
	}
	m := modification{objectCall: o, send: send}
	existed := obj.GetResourceVersion() != ""
	return o.repeat(func() error {
		if m.before != nil {
			return m.submit()
		}
		err := o.fetch()
		if o.cacheMissed(err) {
			// The cache may be behind a create.
			if _, live := o.peek(); live == nil || existed && o.cacheMissed(live) {
				return again{err}
			}
		}
		if err != nil {
			return err
		}
		return m.begin(mutate)
	})
}

// modification is a change to an object that has been read.
type modification struct {
	*objectCall
	send sender
	// before is the object as it was read, while the same request is to be sent again.
	before client.Object
}

func (m *modification) begin(mutate func() error) error {
	before := clone(m.obj)
	if err := m.change(mutate); err != nil {
		return err
	}
	m.before = before
	return m.submit()
}

func (m *modification) submit() error {
	err := m.write(func(ctx context.Context) error { return m.send(ctx, m.objectCall, m.before) })
	switch {
	case !apierrors.IsConflict(err):
		return err
	case m.isQuotaConflict(err):
		return again{err}
	case m.inDoubt && !m.idempotent:
		return m.settle(err)
	}
	m.before, m.inDoubt = nil, false
	return again{err}
}
