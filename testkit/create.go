package testkit

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// Create creates obj, and sends the request again after a conflict, such as a
// ResourceQuota's. AlreadyExists is an error, unless the call's own lost request
// made the object. Errors are as for Update.
//
// With generateName, Create picks the name itself, in the server's way, so that
// a resent request can't make a second object. If someone deletes the object between
// a lost response and the resend, Create can't tell, and makes it again.
func Create(ctx context.Context, c client.Client, obj client.Object, opts ...Option) error {
	o, err := newObjectCall(ctx, "create", c, obj, opts)
	if err != nil {
		return err
	}
	creation := creation{objectCall: o, generated: obj.GetName() == "" && obj.GetGenerateName() != ""}
	err = o.repeat(func() error {
		if creation.generated && !o.inDoubt {
			const longestPrefix = 58
			prefix := obj.GetGenerateName()
			o.key.Name = prefix[:min(len(prefix), longestPrefix)] + rand.String(5)
			obj.SetName(o.key.Name)
		} else if o.transient > 0 && o.attempts == 1 {
			// What is there before the first request can't be ours.
			if earlier, err := o.peek(); err == nil {
				creation.earlier = earlier.GetUID()
			}
		}
		err := creation.submit()
		if creation.generated && apierrors.IsAlreadyExists(err) && !o.inDoubt {
			return again{err}
		}
		return err
	})
	if err != nil && creation.generated && !o.inDoubt {
		obj.SetName("")
	}
	return err
}

type creation struct {
	*objectCall
	generated bool
	earlier   types.UID
}

func (c creation) submit() error {
	err := c.write(func(ctx context.Context) error {
		return c.client.Create(ctx, c.obj, ownerAs[client.CreateOption](c.objectCall)...)
	})
	if isCurable(err) {
		return again{err}
	}
	if !apierrors.IsAlreadyExists(err) || !c.inDoubt {
		return err
	}
	found, failure := c.peek()
	switch {
	case c.cacheMissed(failure):
		return again{err}
	case failure != nil:
		return failure
	case found.GetUID() == c.earlier:
		c.inDoubt = false
	case c.signed(found), c.generated,
		// An object with no fields has no owners, and one is as good as another.
		(c.idempotent || len(found.GetManagedFields()) == 0) && equality.Semantic.DeepDerivative(content(c.obj), content(found)):
		return c.adopt(found)
	}
	return err
}

// CreateOrUpdate is like controllerutil.CreateOrUpdate, with retries. If the object
// exists it does as Update. If not, it calls mutate on obj as it was passed, and
// creates it. Losing a race to create, or to a delete, starts it over.
//
// mutate may be nil. The result says whether mutate changed the object, as controllerutil's does.
// If it didn't, the update is sent as a dry run, since only the server can tell whether a cached
// read was stale.
func CreateOrUpdate(ctx context.Context, c client.Client, obj client.Object, mutate func() error, opts ...Option) (controllerutil.OperationResult, error) {
	o, err := newObjectCall(ctx, "create or update", c, obj, opts)
	if err != nil {
		return controllerutil.OperationResultNone, err
	}
	if mutate == nil {
		mutate = func() error { return nil }
	}
	u := &upsert{template: clone(obj), mutate: mutate}
	u.modification = modification{objectCall: o, send: u.update}
	err = o.repeat(u.attempt)
	switch {
	case err != nil:
		return controllerutil.OperationResultNone, err
	case u.creating:
		return controllerutil.OperationResultCreated, nil
	case u.changed:
		return controllerutil.OperationResultUpdated, nil
	}
	return controllerutil.OperationResultNone, nil
}

type upsert struct {
	modification
	template client.Object
	mutate   func() error
	creating bool
	changed  bool // by the last call of mutate
}

func (u *upsert) update(ctx context.Context, o *objectCall, before client.Object) error {
	u.changed = !equality.Semantic.DeepEqual(before, clone(o.obj))
	if u.changed {
		return update(ctx, o, before)
	}
	err := o.client.Update(ctx, clone(o.obj), client.DryRunAll)
	if apierrors.IsConflict(err) {
		o.inDoubt = false // No earlier dry run can have landed.
	}
	return err
}

func (u *upsert) attempt() error {
	var err error
	switch {
	case u.key.Name == "":
		return errors.New("the object has no name; for generateName use Create")
	case u.creating:
		err = creation{objectCall: u.objectCall}.submit()
	case u.before != nil:
		err = u.submit()
	default:
		err = u.fetch()
		if apierrors.IsNotFound(err) {
			assign(u.obj, clone(u.template))
			u.obj.SetResourceVersion("")
			u.obj.SetUID("")
			u.obj.SetManagedFields(nil)
			if err := u.change(u.mutate); err != nil {
				return err
			}
			u.creating = true
			return u.attempt()
		} else if err != nil {
			return err
		}
		err = u.begin(u.mutate)
	}
	if (!u.inDoubt || u.idempotent) && (u.creating && apierrors.IsAlreadyExists(err) || u.before != nil && apierrors.IsNotFound(err)) {
		u.creating, u.before, u.inDoubt = false, nil, false
		return again{err}
	}
	return err
}
