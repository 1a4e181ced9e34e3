package hunt

import (
	"cmp"
	"context"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

// unweave is for a test that points themselves fail, such as one that counts allocations. Each test that sends no request, and
// has failed in all controls, gets a run without them. If one then passes, its package is hunted that way.
func (h *hunter) unweave(ctx context.Context, launcher *launch.Launcher) (changed bool, err error) {
	for _, s := range h.searches {
		failing := slices.DeleteFunc(slices.Clone(s.history.Tests()), func(test string) bool {
			return !s.history.AlwaysFails(test) || slices.ContainsFunc(s.history.Firsts(test), func(a experiment.Answer) bool { return a.Requests || a.Frame })
		})
		if len(failing) == 0 {
			continue
		}
		suite, err := launcher.Build(ctx, s.pkg.WithoutPoints(), true)
		if err != nil {
			return false, err
		}
		campaign := h.report.Campaign
		run := launch.Run{
			Suite: suite, Number: 1, Name: "unwoven", Args: slices.Concat(s.scope.Flags, campaign.Args),
			Seed: campaign.Seed, Shuffle: campaign.Shuffle, Timeout: cmp.Or(h.config.Timeout, repeat.DefaultTimeout),
		}
		passes := 0
		// A test that is only very flaky passes now and then either way.
		for try := 0; try < controls && passes == try; try++ {
			_, played, err := trial.Once(ctx, launcher, run, func(*launch.Attempt) error { return nil })
			if err != nil {
				return false, err
			}
			if played != nil && slices.ContainsFunc(played.Outcomes(), func(o trace.Outcome) bool { return o.Failure == nil && slices.Contains(failing, o.Test) }) {
				passes++
			}
		}
		if passes == controls {
			launcher.Unweave(s.pkg.ImportPath)
			h.state.Unwoven, changed = append(h.state.Unwoven, s.pkg.ImportPath), true
		}
	}
	return changed, nil
}
