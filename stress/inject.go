package stress

import (
	"errors"
	"fmt"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/jsonl"
)

// instrumented reports whether the tests are to be built with the fault engine.
func (c Campaign) instrumented() bool { return c.Trace || len(c.Inject) > 0 }

func (c Campaign) checkInject() error {
	if c.instrumented() && c.Exec != "" {
		return errors.New("--inject and --trace need flakekit to build the tests, so they don't go with --exec")
	}
	for _, text := range c.Inject {
		if _, _, err := fault.ParseRule(text, 1); err != nil {
			return fmt.Errorf("--inject: %w", err)
		}
	}
	return nil
}

// countInjected notes what a run's trace shows of the faults. It returns a note for the
// first one that was refused in the campaign.
func (s *scheduler) countInjected(trace string, a *attempt) (notes []string, err error) {
	records, err := (&jsonl.Follower[struct {
		Package, Refused string
		Rule             int
	}]{Path: trace}).Next()
	a.Injected = make([]int, len(s.Inject))
	for _, r := range records {
		s.hooked = s.hooked || r.Package != ""
		switch {
		case r.Rule == 0:
		case r.Refused == "":
			a.Injected[r.Rule-1]++
		case !s.refused:
			s.refused = true
			notes = append(notes, "some faults could not be injected; for one, "+r.Refused)
		}
	}
	return notes, err
}

var errNoRequest = errors.New("the hook saw no request to an API server: do the tests use only a fake client, or a client in another process?")
