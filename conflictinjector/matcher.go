package conflictinjector

import (
	"fmt"

	"github.com/onsi/gomega/types"
)

// HaveFired is a Gomega matcher for a *Handle whose fault has happened. It can be
// polled: Eventually(handle).Should(HaveFired()).
func HaveFired() types.GomegaMatcher {
	return firedMatcher{"at least once", func(n int) bool { return n > 0 }}
}

// HaveFiredTimes is HaveFired for an exact count.
func HaveFiredTimes(n int) types.GomegaMatcher {
	return firedMatcher{"exactly " + times(n), func(fired int) bool { return fired == n }}
}

type firedMatcher struct {
	want    string
	accepts func(fired int) bool
}

func (m firedMatcher) Match(actual any) (bool, error) {
	h, ok := actual.(*Handle)
	if !ok || h == nil {
		return false, fmt.Errorf("HaveFired needs the *conflictinjector.Handle that Add or Inject returned, and got %T", actual)
	}
	return m.accepts(h.Fired()), nil
}

func (m firedMatcher) FailureMessage(actual any) string {
	return "Expected a rule to have fired " + m.want + ", but " + actual.(*Handle).account()
}

func (m firedMatcher) NegatedFailureMessage(actual any) string {
	return "Expected a rule not to have fired " + m.want + ", but " + actual.(*Handle).account()
}
