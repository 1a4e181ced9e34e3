package hunt

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/stress"
)

// A stall is given to the next multiple of this, which is about as well as it can be measured.
const stallStep = 10 * time.Millisecond

// scene is a run that had a timing finding's failure, up to that failure.
type scene struct {
	evidence.Answer
	failedAt time.Time
	requests []*fault.Record
	// culprit is the hold that is likeliest to have mattered.
	culprit trace.Span
	// asked is the test's last request, or nil.
	asked *fault.Record
}

func newScene(run *trace.Run, a evidence.Answer, q evidence.Question) scene {
	s := scene{Answer: a, failedAt: run.FailedAt(a.Test)}
	if s.failedAt.IsZero() { // It crashed or hung.
		s.failedAt = run.Records[len(run.Records)-1].End
	}
	for _, r := range run.Requests() {
		if r.Start.After(s.failedAt) {
			continue
		}
		s.requests = append(s.requests, r)
		if r.Caller == fault.ByTest && r.During == a.Test && !r.Detached {
			s.asked = r
		}
	}
	// If it takes an earlier test, what was held in that one is what matters.
	for _, o := range a.Trial.Outcomes[:a.Place+1] {
		spans := run.Spans(o.Test)
		if _, ordered := q.Orders[o.Test]; ordered && len(spans) > 0 && (o.Test != a.Test || s.culprit.Record == nil) {
			s.culprit = spans[0]
		}
	}
	return s
}

// released returns when the culprit's hold ended.
func (s scene) released() time.Time {
	if s.culprit.Release == nil {
		return s.failedAt
	}
	return s.culprit.Release.End
}

// heldFor returns the things that were held for a question, and the stall that they needed.
func heldFor(a evidence.Answer, q evidence.Question) (scopes []fault.Scope, stall time.Duration) {
	for _, o := range slices.Backward(a.Trial.Outcomes[:a.Place+1]) {
		if _, ordered := q.Orders[o.Test]; !ordered {
			continue
		}
		for _, hold := range o.Holds {
			if !slices.Contains(scopes, hold.Scope) {
				scopes = append(scopes, hold.Scope)
				stall = max(stall, hold.Stall)
			}
		}
	}
	return scopes, stall
}

// timingFinding describes a confirmed case of a failure under a schedule.
func (h *hunter) timingFinding(n narrator, c evidence.Case) (stress.Finding, error) {
	var scenes []scene
	order := c.Question.Orders[c.Question.Test]
	least := order.Stall
	for _, a := range c.Proof[:min(len(c.Proof), proofsRead)] {
		run, err := h.traceOf(a)
		if err != nil {
			return stress.Finding{}, err
		}
		scenes = append(scenes, newScene(run, a, c.Question))
		_, stall := heldFor(a, c.Question)
		least = min(least, stall.Truncate(stallStep)+stallStep)
	}
	first := scenes[0]
	scopes, _ := heldFor(first.Answer, c.Question)
	if c.Cure != nil {
		scopes = scopes[:1]
	}
	kinds, lines := n.scopes(order.Hold, scopes)
	f := stress.Finding{
		Fault: order.Hold, Package: n.pkg.ImportPath, Test: first.Test, Site: place(first.Answer), Rivals: []string{},
		Summary: "fails when " + n.when(order.Hold, scopes, least), Location: first.Failure.Location, Message: first.Failure.Message,
		Failures: c.Tally.With.Failures, Trials: c.Tally.With.Runs, Log: logOf(first.Answer), Timeline: n.timeline(first),
		Recipe: n.timingRecipe(c, h.report.Campaign.Args).encode(),
		Timing: &stress.Timing{Kinds: kinds, Sites: lines, LeastMillis: least.Milliseconds(), Millis: order.Stall.Milliseconds()},
	}
	for _, control := range n.history.Controls(c.Question) {
		f.Timing.Controls++
		if control.FailedLike(*first.Failure) {
			f.Timing.ControlFailures++
		}
	}
	if c.Cure != nil {
		without := c.Tally.Without
		f.Summary = "fails with no delay too, and passes when " + describeSchedule(fault.Order{Hold: c.Cure.Hold})
		f.Timing.Cure = fmt.Sprintf("%d of %d when %s", without.Runs-without.Failures, without.Runs, describeSchedule(*c.Cure))
	}
	var rivals []*fault.Record
	f.Timing.Cause, f.Fix, rivals = n.cause(first)
	surplus, found := n.usualSurplus(scenes, c.Question)
	if found {
		f.Timing.OperatorBug, rivals = n.describe(surplus), []*fault.Record{surplus.Record}
		// It is the cause only if the server showed the test those objects.
		if asked := first.asked; asked != nil && asked.Qualified() == surplus.Qualified() && (asked.Reads() || !asked.Succeeded()) {
			f.Timing.Cause = "the controller acted again before its cache showed what it had done, so the test may not be to blame"
			f.Fix = "give the objects fixed names, count them with the manager's APIReader, or remember creates until the cache has them"
		}
	}
	for _, r := range rivals {
		f.Rivals = add(f.Rivals, n.site(r.Frames))
	}
	return f, nil
}

// usualSurplus returns a surplus of the controller's creates, if most of the runs have one.
func (n narrator) usualSurplus(scenes []scene, q evidence.Question) (trace.Surplus, bool) {
	var all []trace.Surplus
	for _, s := range scenes {
		// One in an earlier test counts if the test then tripped over such an object.
		more := trace.Surpluses(s.requests, n.controls)
		i := slices.IndexFunc(more, func(surplus trace.Surplus) bool {
			_, ordered := q.Orders[surplus.During]
			return surplus.During == s.Test || ordered && s.asked != nil && s.asked.Qualified() == surplus.Qualified()
		})
		if i >= 0 && s.culprit.Fault == fault.LagWatch {
			all = append(all, more[i])
		}
	}
	if 2*len(all) <= len(scenes) {
		return trace.Surplus{}, false
	}
	return all[0], true
}

// rivals returns the controller's writes that had a part.
func (s scene) rivals() (rivals []*fault.Record) {
	culprit := s.culprit
	if culprit.Fault == fault.SlowController {
		return []*fault.Record{culprit.Record}
	}
	for _, r := range s.requests {
		theirs := r.Holdable == fault.SlowController
		switch {
		case r.Reads() || !r.Succeeded() || r.Resource == "events":
		case culprit.Fault == fault.SlowTest && theirs && r.End.After(culprit.Start) && r.End.Before(s.released()):
			rivals = append(rivals, r)
		case culprit.Fault != fault.LagWatch || r.Qualified() != culprit.Qualified():
		case theirs: // The kind's last write is the one that the cache lacked.
			rivals = []*fault.Record{r}
		case s.asked == nil || !r.Start.After(s.asked.End):
			rivals = nil
		}
	}
	return rivals
}

// cause says no more than the trace supports.
func (n narrator) cause(s scene) (cause, fix string, rivals []*fault.Record) {
	culprit, asked, rivals := s.culprit.Record, s.asked, s.rivals()
	switch kind := n.kind(culprit.Qualified()); {
	case culprit.During != s.Test:
		cause = fmt.Sprintf("the controller was still at work on what %q had done, and that reached into this test", culprit.During)
		fix = "give each test a namespace, or have the earlier one wait until the controller is done"
	case culprit.Fault == fault.SlowTest:
		cause = "the test waits for a state that passes"
		if culprit.Verb != "" {
			cause = fmt.Sprintf("the test relies on getting there first after its %s of %s", action(culprit), n.object(culprit))
		}
		if len(rivals) > 0 {
			cause += fmt.Sprintf(", but in the pause the controller made its %s of %s", action(rivals[0]), n.object(rivals[0]))
		}
		fix = "set up what the controller needs before that write, assert only on a state that lasts, or hold the controller with a conflictinjector.Gate"
	case culprit.Fault == fault.SlowController && (s.culprit.Release == nil || s.culprit.Release.Overtaken != nil && !s.culprit.Refused):
		cause = fmt.Sprintf("the test went on before the controller's %s of %s", action(culprit), n.object(culprit))
		fix = "wait for that write with Eventually, around both the read and the assertion"
	case culprit.Fault == fault.SlowController && s.culprit.Refused:
		cause = fmt.Sprintf("%s changed or went while the controller's %s of it was on its way, and a write was refused", n.object(culprit), action(culprit))
		fix = "if the test made that change, wait for the controller's write first; if a controller did, try the refused write again"
	case culprit.Fault == fault.SlowController:
		cause = fmt.Sprintf("the outcome depends on when the controller's %s of %s lands among other writes", action(culprit), n.object(culprit))
		fix = "make the controllers' writes safe in either order, for instance with an optimistic lock"
	case gotest.Cause(s.Failure.Message) == gotest.CauseWait && s.released().Before(s.failedAt):
		cause = fmt.Sprintf("the controller acted while it was behind on %s objects, and didn't make up for that when it had caught up", kind)
		fix = "before the test's next write, wait for a sign that the controller has seen the last; or have the controller look again"
	case asked != nil && asked.Reads() && slices.ContainsFunc(asked.Frames, func(f fault.Frame) bool { return f.At == s.Failure.Location }):
		cause = fmt.Sprintf("the test read from the server, so it was the controller that was behind on %s objects: it hadn't acted yet, or acted on old ones", kind)
		fix = "wait for the controller's result with Eventually; if it must see one write before the next, wait until its cache has the first"
	case asked != nil && asked.Reads():
		cause = fmt.Sprintf("after its last read from the server, at %s, the test or the controller read %s objects from a cache that was behind", n.site(asked.Frames), kind)
		fix = "read with a live client, wait for the cache with testkit.WaitForCache, or poll with Eventually around both the read and the assertion"
	default:
		cause = fmt.Sprintf("no %s was read from the server there, so the test, or code that it relies on, read a cache that was behind", kind)
		fix = "read with a live client from client.New, or poll with Eventually around both the read and the assertion"
	}
	if gotest.Cause(s.Failure.Message) == gotest.CauseConflict && asked != nil && asked.Lock != "" {
		fix = conflictFix(n.pkg, asked) + ", with a live client"
	}
	return cause, fix, rivals
}

// timeline shows what led up to the hold that mattered, and what followed it.
func (n narrator) timeline(s scene) (steps []stress.Step) {
	culprit := s.culprit.Record
	var shown []*fault.Record
	for _, r := range s.requests {
		aside := r.End.After(s.failedAt) || r.Code == 0 || r.End.Before(culprit.Start) && r.During != culprit.During
		switch last := len(shown) - 1; {
		case aside || r.Caller != fault.ByTest && (r.Reads() || r.Resource == "events") || r.Resource == "":
		case last >= 0 && r.Reads() && shown[last].Request == r.Request && r != s.asked: // a poll
		default:
			shown = append(shown, r)
		}
	}
	at := slices.IndexFunc(shown, func(r *fault.Record) bool { return r.End.After(culprit.Start) })
	if at < 0 {
		at = len(shown)
	}
	shown = slices.Concat(shown[max(0, at-maxSteps/3):at], []*fault.Record{culprit}, shown[at:min(len(shown), at+maxSteps/2)])
	if s.asked != nil && !slices.Contains(shown, s.asked) && s.asked.End.After(shown[len(shown)-1].End) {
		shown = append(shown, s.asked)
	}
	var began time.Time
	for _, r := range shown {
		step := stress.Step{Rival: r.Caller != fault.ByTest, Site: n.site(r.Frames), Action: action(r) + " " + n.object(r), Result: fmt.Sprint(r.Code)}
		if r == culprit {
			step.Result, step.Delayed = fmt.Sprintf("held for %d ms", s.released().Sub(r.Start).Milliseconds()), true
		}
		switch r.Verb {
		case fault.Watch:
			step.Action, step.Site = n.kind(r.Qualified())+" event", "(the cache)"
		case "":
			step.Action = "wait"
		}
		began = cmp.Or(began, r.End)
		step.Millis = millis(r.End.Sub(began))
		steps = append(steps, step)
	}
	return append(steps, stress.Step{Millis: millis(s.failedAt.Sub(began)), Site: s.Failure.Location, Action: "the test", Result: "fails", Refused: true})
}
