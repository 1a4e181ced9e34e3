package hunt

import (
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// This file leaves out the packages that can't start without a cluster, such as an end-to-end suite under ./...

// lacksCluster returns why a search's tests can't start, or "": none has passed, and each control has failed for that reason.
func (s *search) lacksCluster() (cause string) {
	for _, test := range s.history.Tests() {
		if slices.ContainsFunc(s.history.Firsts(test), func(a experiment.Answer) bool { return a.Failure == nil && !a.Frame && !a.Parent }) {
			return ""
		}
	}
	for number := range s.history.Trials {
		cause = ""
		for _, a := range s.history.AnswersIn(number) {
			if a.Failure != nil && cause == "" {
				cause = gotest.Cause(a.Failure.Message)
			}
		}
		if cause != gotest.CauseNoCluster && cause != gotest.CauseNoTool {
			return ""
		}
	}
	return cause
}

// dropUnstartable notes such packages in the state, and reports whether there were any.
func (h *hunter) dropUnstartable() (dropped bool) {
	for _, s := range h.searches {
		if cause := s.lacksCluster(); cause != "" {
			h.state.Unstartable = append(h.state.Unstartable, unstartable{s.pkg.ImportPath, cause})
			dropped = true
		}
	}
	return dropped
}

type unstartable struct{ Package, Cause string }

func (u unstartable) String() string {
	return fmt.Sprintf("%s was not hunted, since it can't start here (%s): leave it out of the packages, or give it a cluster", u.Package, u.Cause)
}
