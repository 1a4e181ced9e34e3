package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Fetch is a poller for Eventually and Consistently. It differs from komega's Object
// in two ways: each poll returns a new copy and leaves obj alone, and an object that
// is gone is a result, for BeGone, and not an error. If obj has a UID, a later
// object of the same name counts as obj being gone.
func Fetch(ctx context.Context, c client.Reader, obj client.Object) func() (client.Object, error) {
	return func() (client.Object, error) {
		if isNil(obj) {
			return nil, errNilObject
		}
		now := blank(obj)
		err := c.Get(ctx, client.ObjectKeyFromObject(obj), now)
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

func kindOf(obj runtime.Object) string {
	return cmp.Or(obj.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(obj).Elem().Name())
}

func name(obj client.Object) string { return describe(kindOf(obj), obj) }

// matcher prints only what it looked at, so a Secret's data stays out of the report.
type matcher struct {
	want string
	look func(actual any) (subject string, ok bool, seen string, err error)
}

func (m matcher) Match(actual any) (bool, error) {
	_, ok, _, err := m.look(actual)
	return ok, err
}

func (m matcher) FailureMessage(actual any) string        { return m.message(actual, "to") }
func (m matcher) NegatedFailureMessage(actual any) string { return m.message(actual, "not to") }

func (m matcher) message(actual any, to string) string {
	subject, _, seen, _ := m.look(actual)
	return fmt.Sprintf("Expected %s %s %s\nLast seen: %s", subject, to, m.want, seen)
}

// objectMatcher makes a missing object an error, so that it satisfies neither
// Should nor ShouldNot. Eventually goes on polling after one.
func objectMatcher(want string, look func(client.Object) (ok bool, seen string, err error)) types.GomegaMatcher {
	return matcher{want, func(actual any) (string, bool, string, error) {
		obj, err := asObject(actual)
		if missing, isGone := obj.(*gone); isGone {
			err = fmt.Errorf("%s doesn't exist, so it can't be checked to %s", missing.what, want)
		}
		if err != nil {
			return "", false, "", err
		}
		ok, seen, err := look(obj)
		return name(obj), ok, seen, err
	}}
}

// asObject also takes a value, such as an element of a list's Items.
func asObject(actual any) (client.Object, error) {
	if value := reflect.ValueOf(actual); value.Kind() == reflect.Struct {
		pointer := reflect.New(value.Type())
		pointer.Elem().Set(value)
		actual = pointer.Interface()
	}
	if obj, ok := actual.(client.Object); ok && !isNil(obj) {
		return obj, nil
	}
	return nil, fmt.Errorf("this matcher needs a Kubernetes object, as testkit.Fetch or komega.Object gives, and got %T", actual)
}

// status is the part of any object's status that follows the API conventions.
type status struct {
	ObservedGeneration int64
	Conditions         []struct {
		Type, Status, Reason, Message string
		ObservedGeneration            int64
	}
}

func statusIn(obj client.Object) (status, error) {
	var fields struct{ Status status }
	data, err := json.Marshal(obj)
	if err == nil {
		err = json.Unmarshal(data, &fields)
	}
	return fields.Status, err
}

// HaveCondition matches an object whose condition of that type has that status, for
// the object's current generation. The generation is the condition's own
// observedGeneration, or else the status's; with neither, any will do.
func HaveCondition[T, S ~string](conditionType T, want S) types.GomegaMatcher {
	return objectMatcher(fmt.Sprintf("have the condition %s=%s for its current generation", conditionType, want), func(obj client.Object) (bool, string, error) {
		s, err := statusIn(obj)
		others := []string{}
		for _, c := range s.Conditions {
			if c.Type != string(conditionType) {
				others = append(others, c.Type+"="+c.Status)
				continue
			}
			seen, generation := c.Type+"="+c.Status, cmp.Or(c.ObservedGeneration, s.ObservedGeneration, obj.GetGeneration())
			if why := strings.Trim(c.Reason+": "+c.Message, ": "); why != "" {
				seen += " (" + why + ")"
			}
			if generation < obj.GetGeneration() {
				return false, fmt.Sprintf("%s, but for generation %d, and the object is at %d", seen, generation, obj.GetGeneration()), err
			}
			return c.Status == string(want), seen, err
		}
		return false, fmt.Sprintf("no such condition, among %v", others), err
	})
}

// HaveObservedGeneration matches an object whose status.observedGeneration has
// caught up with its generation.
func HaveObservedGeneration() types.GomegaMatcher {
	return objectMatcher("have its current generation observed", func(obj client.Object) (bool, string, error) {
		s, err := statusIn(obj)
		return s.ObservedGeneration > 0 && s.ObservedGeneration >= obj.GetGeneration(),
			fmt.Sprintf("generation %d, observedGeneration %d", obj.GetGeneration(), s.ObservedGeneration), err
	})
}

// HaveFinalizer matches an object that has that finalizer.
func HaveFinalizer(finalizer string) types.GomegaMatcher {
	return objectMatcher("have the finalizer "+finalizer, func(obj client.Object) (bool, string, error) {
		return slices.Contains(obj.GetFinalizers(), finalizer), fmt.Sprint("the finalizers ", obj.GetFinalizers()), nil
	})
}

// BeOwnedBy matches an object with an owner reference to owner's UID.
func BeOwnedBy(owner client.Object) types.GomegaMatcher {
	return objectMatcher(fmt.Sprintf("be owned by %s (UID %s)", name(owner), owner.GetUID()), func(obj client.Object) (bool, string, error) {
		if owner.GetUID() == "" {
			return false, "", fmt.Errorf("the owner %s has no UID: pass the object that Create or Get filled in", name(owner))
		}
		owners, owned := []string{}, false
		for _, ref := range obj.GetOwnerReferences() {
			owners, owned = append(owners, fmt.Sprintf("%s %s (UID %s)", ref.Kind, ref.Name, ref.UID)), owned || ref.UID == owner.GetUID()
		}
		return owned, fmt.Sprint("the owners ", owners), nil
	})
}

// BeGone matches what Fetch returns for an object that doesn't exist.
func BeGone() types.GomegaMatcher {
	return matcher{"be gone", func(actual any) (string, bool, string, error) {
		obj, err := asObject(actual)
		if missing, isGone := obj.(*gone); isGone {
			return missing.what, true, "it doesn't exist", nil
		} else if err != nil {
			return "", false, "", err
		}
		return name(obj), false, whyPresent(obj), nil
	}}
}

// HaveItems matches a list, as komega.ObjectList gives, of that many objects. Its
// message names them, where HaveLen would print them whole.
func HaveItems(n int) types.GomegaMatcher {
	return matcher{fmt.Sprintf("have %d items", n), func(actual any) (string, bool, string, error) {
		list, ok := actual.(client.ObjectList)
		if !ok || reflect.ValueOf(list).IsNil() {
			return "", false, "", fmt.Errorf("HaveItems needs a list, as komega.ObjectList gives, and got %T", actual)
		}
		names := []string{}
		err := meta.EachListItem(list, func(item runtime.Object) error {
			obj, err := asObject(item)
			if err == nil {
				names = append(names, strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/"))
			}
			return err
		})
		const shown = 20
		return "the " + kindOf(list), len(names) == n, fmt.Sprint(len(names), " ", names[:min(len(names), shown)]), err
	}}
}
