package hunt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

// narrator puts a package's timing results into words.
type narrator struct {
	source
	pkg      *gotest.Package
	controls [][]*fault.Record
	kinds    map[string]string // by resource
}

func newNarrator(pkg *gotest.Package, controls [][]*fault.Record) narrator {
	n := narrator{source{pkg.Module}, pkg, controls, map[string]string{}}
	for _, r := range slices.Concat(controls...) {
		n.kinds[r.Qualified()] = cmp.Or(r.Kind, n.kinds[r.Qualified()])
	}
	return n
}

func (n narrator) kind(resource string) string { return cmp.Or(n.kinds[resource], resource) }

func (n narrator) object(r *fault.Record) string {
	return strings.TrimSpace(n.kind(r.Qualified()) + " " + r.Name)
}

// line returns the site of a scope's requests.
func (n narrator) line(scope fault.Scope) string {
	var frames []fault.Frame
	for at := range strings.SplitSeq(scope.Path, " < ") {
		if at != "" {
			frames = append(frames, fault.Frame{At: at})
		}
	}
	return n.site(frames)
}

// scopes returns the kinds that d delays, and the lines.
func (n narrator) scopes(d fault.Delay) (kinds, lines []string) {
	for _, scope := range d.Scopes {
		if kinds = add(kinds, n.kind(scope.Resource)); d.Kind != fault.LagWatch {
			lines = add(lines, n.line(scope))
		}
	}
	return kinds, lines
}

func listed(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}

// when completes "it fails when".
func (n narrator) when(d fault.Delay, length time.Duration) string {
	kinds, lines := n.scopes(d)
	if len(lines) > 3 {
		lines = append(lines[:2], fmt.Sprint(len(lines)-2, " more lines"))
	}
	what, where := listed(kinds), listed(lines)
	switch d.Kind {
	case fault.LagWatch:
		return fmt.Sprintf("%s events reach the cache %d ms late", what, length.Milliseconds())
	case fault.SlowController:
		return fmt.Sprintf("the controller's write at %s comes %d ms late", where, length.Milliseconds())
	}
	return fmt.Sprintf("the test pauses for %d ms after its write at %s", length.Milliseconds(), where)
}

func (n narrator) describe(s surplus) string {
	return fmt.Sprintf("%s created %d %s objects, and at most %d with no delay", n.site(s.Frames), s.made, n.kind(s.Qualified()), s.usual)
}

// finding describes a suspect that is confirmed.
func (n narrator) finding(known *suspect) stress.Finding {
	failure := *known.event.Failure
	kinds, lines := n.scopes(known.delay)
	f := stress.Finding{
		Fault: known.delay.Kind, Package: n.pkg.ImportPath, Test: failure.Test.Name, Site: cmp.Or(failure.Location, failure.Test.Declared, n.pkg.ImportPath),
		Rivals: []string{}, Summary: "fails when " + n.when(known.delay, known.least), Location: failure.Location, Message: failure.Message,
		Failures: len(known.proof), Trials: known.trials.Runs, Log: known.trace.log, Timeline: n.timeline(known.lead), Recipe: newDelayRecipe(n.source, known).encode(),
		Timing: &stress.Timing{
			Kinds: kinds, Sites: lines, LeastMillis: known.least.Milliseconds(), Millis: known.delay.Length.Milliseconds(),
			ControlFailures: known.controls.Failures, Controls: known.controls.Runs,
		},
	}
	var rivals []*fault.Record
	f.Timing.Cause, f.Fix, rivals = n.cause(known.lead)
	// It takes a surplus in most runs to blame the controller.
	var all []surplus
	for _, l := range known.proof {
		// One in an earlier test counts if the test then tripped over such an object.
		more, asked := surpluses(l.requests(), n.controls), l.asked()
		if i := slices.IndexFunc(more, func(s surplus) bool { return l.during(s.Record) || asked != nil && asked.Qualified() == s.Qualified() }); i >= 0 && l.delay.Kind == fault.LagWatch {
			all = append(all, more[i])
		}
	}
	if 2*len(all) > len(known.proof) {
		f.Timing.OperatorBug, rivals = n.describe(all[0]), []*fault.Record{all[0].Record}
		// It is the cause only if the server showed the test those objects.
		if asked := known.asked(); asked != nil && asked.Qualified() == all[0].Qualified() && (asked.Reads() || !asked.Succeeded()) {
			f.Timing.Cause = "the controller acted again before its cache showed what it had done, so the test may not be to blame"
			f.Fix = "give the objects fixed names, count them with the manager's APIReader, or remember creates until the cache has them"
		}
	}
	for _, r := range rivals {
		f.Rivals = add(f.Rivals, n.site(r.Frames))
	}
	return f
}

// cause says no more than the trace supports. rivals are the controller's writes that had a part.
func (n narrator) cause(l lead) (cause, fix string, rivals []*fault.Record) {
	culprit, asked, timedOut := l.culprit(), l.asked(), gotest.Cause(l.event.Failure.Message) == gotest.CauseWait
	for _, r := range l.requests() {
		theirs := r.Suffers(fault.SlowController)
		switch {
		case r.Reads() || !r.Succeeded() || r.Resource == "events":
		case l.delay.Kind == fault.SlowTest && theirs && r.End.After(culprit.Start) && r.End.Before(culprit.End):
			rivals = append(rivals, r)
		case l.delay.Kind != fault.LagWatch || r.Qualified() != culprit.Qualified():
		case theirs: // The kind's last write is the one that the cache lacked.
			rivals = []*fault.Record{r}
		case asked == nil || !r.Start.After(asked.End):
			rivals = nil
		}
	}
	switch kind := n.kind(culprit.Qualified()); {
	case l.delay.Kind == fault.SlowTest:
		cause = fmt.Sprintf("the test relies on getting there first after its %s of %s", action(culprit), n.object(culprit))
		if len(rivals) > 0 {
			cause += fmt.Sprintf(", but in the pause the controller made its %s of %s", action(rivals[0]), n.object(rivals[0]))
		}
		fix = "set up what the controller needs before that write, assert only on a state that lasts, or hold the controller with a conflictinjector.Gate"
	case l.delay.Kind == fault.SlowController:
		write := fmt.Sprintf("the controller's %s of %s", action(culprit), n.object(culprit))
		cause, rivals = "the test went on before "+write, []*fault.Record{culprit}
		fix = "wait for that write with Eventually, around both the read and the assertion"
		if asked != nil && culprit.During != asked.During {
			cause, fix = "an earlier test ended before "+write+", which then fell into this one", "give each test a namespace, or have the earlier one wait until the controller is done"
		} else if timedOut {
			cause = "the test's wait ran out: its timeout leaves no room for " + write + ", or it polls something that it read too early"
			fix = "allow several seconds, and read again in each poll"
		}
	case asked != nil && asked.Reads() && slices.ContainsFunc(asked.Frames, func(f fault.Frame) bool { return f.At == l.event.Failure.Location }):
		cause = fmt.Sprintf("the test read from the server, so it was the controller that was behind on %s objects: it hadn't acted yet, or acted on old ones", kind)
		fix = "wait for the controller's result with Eventually; if it must see one write before the next, wait until its cache has the first"
	case asked != nil && asked.Reads():
		cause = fmt.Sprintf("after its last read from the server, at %s, the test or the controller read %s objects from a cache that was behind", n.site(asked.Frames), kind)
		fix = "read with a live client, wait for the cache with testkit.WaitForCache, or poll with Eventually around both the read and the assertion"
	default:
		cause = fmt.Sprintf("no %s was read from the server there, so the test, or code that it relies on, read a cache that was behind", kind)
		fix = "read with a live client from client.New, or poll with Eventually around both the read and the assertion"
	}
	if isConflict(*l.event.Failure) && asked != nil && asked.Lock != "" {
		fix = conflictFix(n.pkg, asked) + ", with a live client"
	}
	return cause, fix, rivals
}

// timeline shows what led up to the delay that mattered, and what followed it.
func (n narrator) timeline(l lead) (steps []stress.Step) {
	culprit, asked := l.culprit(), l.asked()
	var shown []*fault.Record
	for _, r := range l.requests() {
		aside := asked != nil && asked.Reads() && r.Start.After(asked.End) || r.End.After(l.event.At) || r.Code == 0 ||
			r.End.Before(culprit.Start) && r.During != culprit.During
		switch last := len(shown) - 1; {
		case aside || r.Caller != fault.ByTest && (r.Reads() || r.Resource == "events") || r.Resource == "":
		case last >= 0 && r.Reads() && shown[last].Request == r.Request && r != asked: // a poll
		default:
			shown = append(shown, r)
		}
	}
	at := slices.IndexFunc(shown, func(r *fault.Record) bool { return r.End.After(culprit.Start) })
	if at < 0 {
		at = len(shown)
	}
	shown = slices.Concat(shown[max(0, at-maxSteps/3):at], []*fault.Record{culprit}, shown[at:min(len(shown), at+maxSteps/2)])
	if asked != nil && !slices.Contains(shown, asked) && asked.End.After(shown[len(shown)-1].End) {
		shown = append(shown, asked)
	}
	var began time.Time
	for _, r := range shown {
		step, when := stress.Step{Rival: r.Caller != fault.ByTest, Site: n.site(r.Frames), Action: action(r) + " " + n.object(r), Result: fmt.Sprint(r.Code)}, r.End
		if r == culprit {
			step.Result, step.Delayed, when = fmt.Sprintf("held for up to %d ms", l.delay.Length.Milliseconds()), true, r.Start
			if r.Verb == fault.Watch {
				step.Action, step.Site = n.kind(r.Qualified())+" event", "(the cache)"
			}
		}
		began = cmp.Or(began, when)
		step.Millis = millis(when.Sub(began))
		steps = append(steps, step)
	}
	return append(steps, stress.Step{Millis: millis(l.event.At.Sub(began)), Site: l.event.Failure.Location, Action: "the test", Result: "fails", Refused: true})
}

func millis(d time.Duration) float64 { return max(0, float64(d.Microseconds())/1000) }
