package hunt

import (
	"context"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/stats"
	"github.com/flakekit/flakekit/stress"
)

const (
	// leadsEach is how many of a failure's leads are followed, if none is confirmed.
	leadsEach = 3
	// Scopes are tried alone so many at a time, up to a limit.
	scopesAtOnce, mostScopes = 3, 12
	// A failure is confirmed when Fisher's test tells the delayed runs from the
	// controls, which freshControls under the same load add to.
	significance, freshControls = 0.05, 2
	mostTrials, mostPasses      = 15, 3
	// rungs is how many shorter delays are tried.
	rungs = 3
)

// suspect is a place at which tests have failed under delays.
type suspect struct {
	// The timing's mutex guards these.
	leads    []lead
	followed int
	busy     bool

	lead                    // the last one followed; its delay is shrunk as far as is known
	part             string // as in order
	trials, controls stress.Rate
	proof            []lead // set if it is confirmed
	least            time.Duration
	// doubt says why it isn't. If that is empty, the repeats weren't made.
	doubt string
	// unjudged stays set once the repeats of any lead have failed to reach its test.
	unjudged bool
}

// follow sees to it that a lead is looked into.
func (s *timing) follow(ctx context.Context, l lead) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(l.fired()) == 0 {
		s.strays = append(s.strays, l)
		return
	}
	i := slices.IndexFunc(s.suspects, func(known *suspect) bool { return place(*known.leads[0].event.Failure) == place(*l.event.Failure) })
	if i < 0 {
		i, s.suspects = len(s.suspects), append(s.suspects, &suspect{})
		s.take(s.suspects[i], l)
	}
	known := s.suspects[i]
	if known.leads = append(known.leads, l); !known.busy {
		known.busy = true
		s.group.Go(func() error { return s.pursue(ctx, known) })
	}
}

// take starts afresh from a lead.
func (s *timing) take(known *suspect, l lead) {
	known.lead, known.doubt, known.trials, known.controls = l, "", stress.Rate{Failures: 1, Runs: 1}, s.natural(*l.event.Failure)
}

// next returns a lead, if another is worth following.
func (s *timing) next(known *suspect) (l lead, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known.busy = known.followed < min(len(known.leads), leadsEach) && known.proof == nil; !known.busy {
		return l, false
	}
	known.followed++
	return known.leads[known.followed-1], true
}

// open reports whether something is left to learn about a suspect that isn't confirmed.
func (known *suspect) open() bool {
	followed := known.leads[:known.followed]
	return known.doubt == "" || known.unjudged || slices.ContainsFunc(known.leads[known.followed:], func(l lead) bool {
		return !slices.ContainsFunc(followed, func(other lead) bool { return other.event.Test == l.event.Test })
	})
}

func (s *timing) pursue(ctx context.Context, known *suspect) error {
	for l, ok := s.next(known); ok; l, ok = s.next(known) {
		if isConflict(*l.event.Failure) {
			<-s.conflictsKnown
		}
		if s.explained(l) {
			continue
		}
		part, _, err := s.shortcut(ctx, newHistory(l.requests()), l.asked())
		// The cause may lie in a test that the shortcut leaves out.
		for _, part := range slices.Compact([]string{part, ""}) {
			for _, delay := range s.explanations(l) {
				if err == nil && known.proof == nil {
					s.take(known, l)
					known.part = part
					err = s.shrink(ctx, known, delay)
				}
			}
		}
		if known.proof != nil {
			s.found(known)
		}
		if err != nil {
			known.doubt = ""
			return err
		}
	}
	return nil
}

// explanations returns the delays that may be behind a lead, each with its likeliest
// scope first. Lag makes a controller late too; and if the test read from the
// server, the write that it didn't wait for says more than the kind that lagged.
func (s *timing) explanations(l lead) (delays []fault.Delay) {
	with := func(kind string, records []*fault.Record) {
		d := fault.Delay{Kind: kind, Length: l.delay.Length, Spared: l.delay.Spared}
		for _, r := range records {
			if r.Suffers(kind) && !slices.Contains(d.Scopes, r.Scope()) {
				d.Scopes = append(d.Scopes, r.Scope())
			}
		}
		if len(d.Scopes) > 0 {
			delays = append(delays, d)
		}
	}
	slowsController := slices.ContainsFunc(s.screens, func(sc *screen) bool { return sc.Kind == fault.SlowController })
	if asked := l.asked(); l.delay.Kind == fault.LagWatch && slowsController && asked != nil && asked.Reads() {
		with(fault.SlowController, slices.DeleteFunc(slices.Concat(s.controls...), func(r *fault.Record) bool {
			return r.During != asked.During || r.Qualified() != asked.Qualified()
		}))
	}
	fired := append(l.fired(), l.culprit())
	slices.Reverse(fired)
	with(l.delay.Kind, fired)
	return delays
}

// result is one repeat of a lead.
type result struct {
	state
	lead
}

// repeat runs the suspect's test under each delay, side by side. The zero Delay is a control.
func (s *timing) repeat(ctx context.Context, known *suspect, delays ...fault.Delay) ([]result, error) {
	m := known.mark()
	return sideBySide(ctx, len(delays), func(ctx context.Context, i int) (r result, err error) {
		o := order{part: known.part, rank: leadRank}
		if delays[i].Kind != "" {
			o.delay = &delays[i]
		}
		for try := 0; try < tries && r.state <= unreached; try++ {
			if r, err = s.upTo(ctx, m, o); err != nil {
				return r, err
			}
			if r.state == failed && slices.ContainsFunc(s.failures(r.trace), func(e gotest.Event) bool {
				return e.Test != r.event.Test && e.At.Before(r.event.At) && !r.trace.passedBetween(e, r.event)
			}) {
				r.state = unreached // It may be that one's cascade.
			}
		}
		r.state = max(r.state, unreached)
		return r, nil
	})
}

// shrink narrows a delay to one scope, confirms it, and finds about its least length.
func (s *timing) shrink(ctx context.Context, known *suspect, wide fault.Delay) error {
	candidates, err := s.narrow(ctx, known, wide)
	for _, delay := range candidates {
		if err == nil && known.proof == nil {
			err = s.confirm(ctx, known, delay)
		}
	}
	if err != nil || known.proof == nil {
		return err
	}
	var shorter []fault.Delay
	for _, length := range ladder(known.delay.Length) {
		shorter = append(shorter, known.delay)
		shorter[len(shorter)-1].Length = length
	}
	results, err := s.repeat(ctx, known, shorter...)
	for i := 0; i < len(results) && results[i].state == failed; i++ {
		known.least = shorter[i].Length
	}
	return err
}

// ladder returns the next shorter of 3, 10, 30, 100 ms and so on, longest first.
func ladder(from time.Duration) (lengths []time.Duration) {
	for decade := time.Millisecond; decade < from; decade *= 10 {
		lengths = append(lengths, 3*decade, 10*decade)
	}
	lengths = slices.DeleteFunc(lengths, func(length time.Duration) bool { return 2*length > from })
	slices.Reverse(lengths)
	return lengths[:min(len(lengths), rungs)]
}

// narrow returns the delays worth confirming: the scope that fails the test alone,
// and then all together, if they fail it again.
func (s *timing) narrow(ctx context.Context, known *suspect, wide fault.Delay) (candidates []fault.Delay, err error) {
	scopes := wide.Scopes
	with := func(scopes ...fault.Scope) fault.Delay {
		d := wide
		d.Scopes = scopes
		return d
	}
	if len(scopes) == 1 {
		return []fault.Delay{with(scopes...)}, nil
	}
	delays := []fault.Delay{with(scopes...)}
	for some := range slices.Chunk(scopes[:min(len(scopes), mostScopes)], scopesAtOnce) {
		for _, scope := range some {
			delays = append(delays, with(scope))
		}
		results, err := s.repeat(ctx, known, delays...)
		if err != nil {
			return nil, err
		}
		if all := results[0]; len(all.delay.Scopes) > 1 {
			if all.state == failed {
				candidates = []fault.Delay{all.delay}
			} else if all.state != unreached {
				known.trials.Runs, known.doubt = known.trials.Runs+1, "it didn't fail that way again"
			}
			results = results[1:]
		}
		// A test that also fails by itself may have done so under the wrong scope.
		guilty := failing(results)
		for round := 0; round < tries && (len(guilty) > 1 || len(guilty) == 1 && round == 0 && known.controls.Failures > 0); round++ {
			if results, err = s.repeat(ctx, known, guilty...); err != nil {
				return nil, err
			}
			guilty = failing(results)
		}
		if len(guilty) > 0 {
			return slices.Insert(candidates, 0, guilty[0]), nil
		}
		if delays = nil; candidates == nil {
			break
		}
	}
	return candidates, nil
}

func failing(results []result) (delays []fault.Delay) {
	for _, r := range results {
		if r.state == failed {
			delays = append(delays, r.delay)
		}
	}
	return delays
}

// confirm counts only new runs, since the one that suggested the delay was chosen for failing.
func (s *timing) confirm(ctx context.Context, known *suspect, delay fault.Delay) error {
	trials, controls, more := stress.Rate{}, s.natural(*known.event.Failure), freshControls
	if known.part != "" {
		controls, more = stress.Rate{Runs: 1}, more+controls.Runs-1 // Only the shortcut's own is like these.
	}
	var proof []lead
	lost := 0
	for delays := append(slices.Repeat([]fault.Delay{delay}, confirmations), make([]fault.Delay, more)...); ; {
		results, err := s.repeat(ctx, known, delays...)
		if err != nil {
			return err
		}
		for _, r := range results {
			rate := &trials
			if r.delay.Kind == "" {
				rate = &controls
			}
			if r.state == unreached {
				lost++
				continue
			}
			if rate.Runs++; r.state == failed {
				rate.Failures++
			}
			if r.state == failed && rate == &trials && len(r.fired()) > 0 {
				proof = append(proof, r.lead)
			}
		}
		known.delay, known.trials, known.controls = delay, trials, controls
		differ := func(failures, runs int, controls stress.Rate) bool {
			return failures*controls.Runs > controls.Failures*runs && stats.Fisher(failures, runs, controls.Failures, controls.Runs) < significance
		}
		passes := trials.Runs - len(proof)
		switch delays = []fault.Delay{delay}; {
		case len(proof) >= confirmations && differ(len(proof), trials.Runs, controls):
			known.lead, known.proof, known.least = proof[0], proof, delay.Length
			return nil
		case lost >= tries:
			known.doubt, known.unjudged = "", true
			return nil
		case passes >= mostPasses || trials.Runs >= mostTrials || !differ(mostTrials-passes, mostTrials, stress.Rate{Failures: controls.Failures, Runs: mostTrials}):
			if known.doubt = "it didn't fail that way often enough"; controls.Failures > 0 {
				known.doubt = "it fails that way with no delay too"
			}
			return nil
		case controls.Failures > 0: // It takes more of both to tell a test that is often flaky anyway.
			delays = append(slices.Repeat(delays, confirmations), make([]fault.Delay, min(confirmations, max(0, mostTrials-controls.Runs)))...)
		}
	}
}
