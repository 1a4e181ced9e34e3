package testkit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Detail is something more that HaveCondition or HaveEvent asks for.
type Detail struct {
	words string
	fits  func(reason, message string) bool
}

// WithReason asks for just that reason.
func WithReason[R ~string](want R) Detail {
	return Detail{fmt.Sprintf("the reason %q", want), func(reason, _ string) bool { return reason == string(want) }}
}

// WithMessage asks for a message that contains some text.
func WithMessage(text string) Detail {
	return Detail{fmt.Sprintf("a message that contains %q", text), func(_, message string) bool { return strings.Contains(message, text) }}
}

func describeDetails(details []Detail) string {
	var words []string
	for _, d := range details {
		words = append(words, d.words)
	}
	if words == nil {
		return ""
	}
	return " with " + strings.Join(words, " and ")
}

func fitDetails(details []Detail, reason, message string) bool {
	return !slices.ContainsFunc(details, func(d Detail) bool { return d.fits != nil && !d.fits(reason, message) })
}

// FetchEvents is a poller for Eventually and Consistently. It returns the Events about an object, whichever of the two
// APIs has recorded them. Those of an earlier object with the same name are left out, so obj must have its UID.
func FetchEvents(ctx context.Context, c client.Reader, obj client.Object) func() (*corev1.EventList, error) {
	return func() (*corev1.EventList, error) {
		if isNil(obj) {
			return nil, errNilObject
		}
		if obj.GetUID() == "" {
			return nil, fmt.Errorf("testkit: %s has no UID: pass the object that Create or Get filled in", name(obj))
		}
		events := &corev1.EventList{}
		err := c.List(ctx, events, client.InNamespace(obj.GetNamespace()))
		events.Items = slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.UID != obj.GetUID() })
		return events, err
	}
}

// HaveEvent matches what FetchEvents returns, if that has an Event of a type such as corev1.EventTypeWarning, with all the details.
func HaveEvent(eventType string, details ...Detail) types.GomegaMatcher {
	return matcher{"have one of the type " + eventType + describeDetails(details), func(actual any) (string, bool, string, error) {
		events, ok := actual.(*corev1.EventList)
		if !ok || events == nil {
			return "", false, "", fmt.Errorf("HaveEvent needs a list of Events, as testkit.FetchEvents gives, and got %T", actual)
		}
		seen, found := []string{}, false
		for _, e := range events.Items {
			seen = append(seen, fmt.Sprintf("%s %s: %s", e.Type, e.Reason, e.Message))
			found = found || e.Type == eventType && fitDetails(details, e.Reason, e.Message)
		}
		const shown = 20
		return "the Events", found, fmt.Sprintf("%d %q", len(seen), seen[max(0, len(seen)-shown):]), nil
	}}
}
