package hunt

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/conflict"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
)

// replayConflict goes on until a real rival has won. If none can be made to, a forced
// conflict can still show that the write copes.
func (p *player) replayConflict(ctx context.Context) (Result, string, error) {
	r := p.recipe
	test, path := r.Test, r.Path
	var outrun time.Duration
	for _, target := range r.Orders[r.Test].Targets {
		outrun = target.Outrun
	}
	ways := slices.Repeat([]map[string]fault.Order{r.Orders}, replayTries)
	if len(r.Orders) == 0 || r.Files.edited(p.code) {
		run, err := p.plainRun(ctx, r.Test)
		if err != nil {
			return Unknown, "", err
		}
		w, why := p.relocate(run)
		if w == nil {
			return Unknown, why, nil
		}
		if w.Lock == "" {
			return p.judgeUnlocked(run, w)
		}
		var history evidence.History
		history.Add(&evidence.Trial{First: true, Outcomes: run.Outcomes()})
		test, path = w.During, w.Path()
		ways = conflict.Aim(&history, test, fault.Target{Path: path, N: w.N, Outrun: outrun})
	}
	site, doubt := p.code.SiteOf(path), "no conflict could be made: the write wasn't reached"
	kept := 0 // runs in which a retry held out against its rival
	for try, orders := range ways {
		if try > 0 {
			fmt.Fprintln(p.Log, "\nthat run didn't tell; trying again")
		}
		run, err := p.play(ctx, orders, p.Output)
		if err != nil {
			return Unknown, "", err
		}
		outcomes, attempts := run.Outcomes(), refusedAttempts(run, test, path)
		o := outcomeOf(outcomes, test)
		if outrun > 0 && o != nil && o.Failure == nil && slices.ContainsFunc(o.Writes, func(w trace.Write) bool { return w.Path == path && w.Fault == fault.Outrun }) {
			kept++
			continue
		}
		if o == nil && len(attempts) > 0 {
			doubt = fmt.Sprintf("%s got its conflict, and %q was then skipped or cut off", site, test)
		}
		if o == nil || len(attempts) == 0 {
			continue
		}
		landed := attempts[len(attempts)-1].Succeeded()
		if o.Failure == nil && !landed {
			o = outcomeOf(outcomes, p.Finding.Test) // An error that is swallowed may show in another test.
		}
		switch {
		case o == nil:
			doubt = fmt.Sprintf("%q didn't run; if it has been renamed, hunt again", p.Finding.Test)
		case o.Failure == nil && landed:
			return Survived, site + " got a real conflict, and its retry landed", nil
		case o.Failure == nil:
			return Survived, site + " got a real conflict, and the tests pass all the same", nil
		case landed && o.Failure.Location != p.Finding.Location && !r.Files.edited(p.code):
			doubt = fmt.Sprintf("%q failed, but not in the way of the finding", o.Test)
		case attempts[0].Fault != fault.Force || p.Finding.Forced || r.Natural:
			return Reproduced, fmt.Sprintf("%s %s, and %q failed at %s", site, summary(attempts), o.Test, o.Failure.Location), nil
		default:
			doubt = site + " still fails under a forced conflict, but its rival could not be made to win this time"
		}
	}
	if kept == replayTries {
		return Survived, fmt.Sprintf("%s landed in %d runs of %[2]d, though it waited for its rival at each attempt", site, kept), nil
	}
	return Unknown, doubt, nil
}

// judgeUnlocked is for a write that no longer names a resourceVersion, in a run with no fault.
func (p *player) judgeUnlocked(run *trace.Run, w *fault.Record) (Result, string, error) {
	text := p.code.Site(w.Frames) + " now writes with no resourceVersion, so it can't conflict"
	if o := outcomeOf(run.Outcomes(), p.Finding.Test); o == nil || o.Failure != nil {
		return Unknown, fmt.Sprintf("%s, but %q didn't pass", text, p.Finding.Test), nil
	}
	return Survived, text + ", and its test passes", nil
}

// relocate returns the recipe's write in a run of the code as it is now, or why there is none.
func (p *player) relocate(run *trace.Run) (w *fault.Record, why string) {
	r := p.recipe
	writes := r.find(p.code, run)
	switch {
	case writes == nil:
		return nil, fmt.Sprintf("the write that %q made at %s can't be found again for certain; hunt again", r.Test, r.Site)
	case r.Repeat >= len(writes):
		return nil, p.code.Site(writes[0].Frames) + " is no longer reached as often as it was; hunt again"
	}
	fmt.Fprintf(p.Log, "the write is now at %s\n", p.code.Site(writes[0].Frames))
	return writes[r.Repeat], ""
}
