package hunt

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// delayRecipe is stored with a timing finding, for replaying it.
type delayRecipe struct {
	Delay fault.Delay `json:"delay"`
	Part  string      `json:"part,omitempty"`
	mark
	// Inside says that the delay that mattered came during the test itself.
	Inside bool `json:"inside"`
	// Files are those that Delay's paths go through, and Asserts the one with the failure.
	Files   checksums `json:"files"`
	Asserts checksums `json:"asserts"`
}

func newDelayRecipe(src source, known *suspect) delayRecipe {
	r := delayRecipe{Delay: known.delay, Part: known.part, mark: known.mark(), Inside: known.during(known.culprit())}
	var paths []string
	for _, scope := range known.delay.Scopes {
		paths = append(paths, scope.Path)
	}
	r.Files, r.Asserts = src.checksumsOf(paths...), src.checksumsOf(r.Location)
	return r
}

func (r delayRecipe) encode() json.RawMessage {
	data, _ := json.Marshal(r)
	return data
}

// relocate returns a delay for each line that may have taken the place of the old ones.
func (r delayRecipe) relocate(ctx context.Context, s *suite) (delays []fault.Delay, err error) {
	plain, err := s.upTo(ctx, r.mark, order{part: r.Part})
	if err != nil || plain.state != coped && plain.state != failed {
		return nil, err
	}
	var scopes []fault.Scope
	for _, w := range plain.requests() {
		known := slices.ContainsFunc(r.Delay.Scopes, func(old fault.Scope) bool { return old.Resource == w.Qualified() })
		if known && w.Suffers(r.Delay.Kind) && (!r.Inside || plain.during(w)) && !slices.Contains(scopes, w.Scope()) {
			scopes = append(scopes, w.Scope())
		}
	}
	if len(scopes) == 0 || len(scopes) > mostScopes {
		return nil, nil
	}
	size := 1
	if len(r.Delay.Scopes) > 1 { // It took several at once.
		size = len(scopes)
	}
	for some := range slices.Chunk(scopes, size) {
		delays = append(delays, r.Delay)
		delays[len(delays)-1].Scopes = some
	}
	return delays, nil
}

// replayDelay needs several passes, with the delay in each, to say that a test survives.
func (p Replay) replayDelay(ctx context.Context, b *bench, r delayRecipe) (Result, string, error) {
	words := narrator{source: source{b.binary.Module}}
	s := newSuite(b, p.Report, p.Finding.Package)
	delays, moved := []fault.Delay{r.Delay}, r.Asserts.edited(words.source)
	if r.Files.edited(words.source) {
		fmt.Fprintln(p.Log, "the code has changed; running it once with no fault, to find the write again")
		var err error
		if delays, err = r.relocate(ctx, s); len(delays) == 0 {
			return Unknown, "the write that was delayed can't be found again for certain; hunt again", err
		}
	}
	doubt := ""
	for round := range confirmations {
		for _, delay := range delays {
			if round > 0 {
				fmt.Fprintln(p.Log, "\nit didn't fail in that run; trying again")
			}
			got, err := s.upTo(ctx, r.mark, order{part: r.Part, delay: &delay, echo: p.Output})
			if err != nil {
				return Unknown, "", err
			}
			fired := slices.ContainsFunc(got.fired(), func(f *fault.Record) bool { return !r.Inside || got.during(f) })
			for _, scope := range delay.Scopes { // Some may have used up the allowance of the others.
				fired = fired && slices.ContainsFunc(got.fired(), func(f *fault.Record) bool { return f.Scope() == scope })
			}
			first := !slices.ContainsFunc(s.failures(got.trace), func(e gotest.Event) bool { return e.At.Before(got.event.At) })
			switch {
			case got.state == failed || got.state == masked && moved && fired && first && got.event.Failure != nil:
				return Reproduced, fmt.Sprintf("%q failed at %s under %s of %v", r.Test, got.event.Failure.Location, delay.Kind, delay.Length), nil
			case got.state == masked:
				doubt = fmt.Sprintf("%q failed, but not in the way of the finding", r.Test)
			case got.state != coped && !got.trace.failed():
				return Unknown, fmt.Sprintf("%q didn't run; if it has been renamed, hunt again", r.Test), nil
			case got.state != coped:
				doubt = fmt.Sprintf("%q didn't run: another test failed first, or it has been renamed", r.Test)
			case !fired:
				doubt = fmt.Sprintf("%q passed, but the delay didn't reach all that it should; hunt again", r.Test)
			}
		}
	}
	if doubt != "" {
		return Unknown, doubt, nil
	}
	return Survived, fmt.Sprintf("%q passed %d times of %[2]d under %s of %v", r.Test, confirmations*len(delays), r.Delay.Kind, r.Delay.Length), nil
}
