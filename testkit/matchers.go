package testkit

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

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

// HaveCondition matches an object whose condition of that type has that status, for
// the object's current generation. The generation is the condition's own
// observedGeneration, or else the status's; with no number in either, any will do.
// WithReason and WithMessage ask for more.
func HaveCondition[T, S ~string](conditionType T, want S, details ...Detail) types.GomegaMatcher {
	return objectMatcher(fmt.Sprintf("have the condition %s=%s%s for its current generation", conditionType, want, describeDetails(details)), func(obj client.Object) (bool, string, error) {
		s, err := statusIn(obj)
		others := []string{}
		for _, c := range s.Conditions {
			if c.Type != string(conditionType) {
				others = append(others, c.Type+"="+c.Status)
				continue
			}
			seen, generation := c.Type+"="+c.Status, cmp.Or(c.ObservedGeneration.number, s.ObservedGeneration.number, obj.GetGeneration())
			if why := strings.Trim(c.Reason+": "+c.Message, ": "); why != "" {
				seen += " (" + why + ")"
			}
			if generation < obj.GetGeneration() {
				return false, fmt.Sprintf("%s, but for generation %d, and the object is at %d", seen, generation, obj.GetGeneration()), err
			}
			return c.Status == string(want) && fitDetails(details, c.Reason, c.Message), seen, err
		}
		return false, fmt.Sprintf("no such condition, among %v", others), err
	})
}

// HaveObservedGeneration matches an object whose status.observedGeneration has
// caught up with its generation.
func HaveObservedGeneration() types.GomegaMatcher {
	return objectMatcher("have its current generation observed", func(obj client.Object) (bool, string, error) {
		s, err := statusIn(obj)
		observed := s.ObservedGeneration
		if err == nil && observed.other != "" {
			err = fmt.Errorf("the status.observedGeneration of %s is %s, which is no number: check it with HaveField", name(obj), observed.other)
		}
		return observed.number > 0 && observed.number >= obj.GetGeneration(),
			fmt.Sprintf("generation %d, observedGeneration %d", obj.GetGeneration(), observed.number), err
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
