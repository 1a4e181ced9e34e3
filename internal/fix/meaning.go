package fix

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// fact is something that a test's writes have done in a run. Each change is noted at several precisions,
// so that a name or a value which differs from run to run hides no more than itself.
type fact struct {
	// action is such as "changes", and resource has the subresource too.
	action, resource string
	precision        precision
	probe.Leaf
	name string
}

type precision int

const (
	ofResource precision = iota
	// ofParent counts the values anywhere below a field, whose keys may be generated.
	ofParent
	ofField
	ofValue
	ofObject
)

// String completes "the test".
func (f fact) String() string {
	object := f.resource
	if f.name != "" {
		object += " " + f.name
	}
	switch {
	case f.Field == "":
		return f.action + " " + object
	case f.precision == ofParent && !f.Gone:
		return fmt.Sprintf("sets something in %s of %s", f.Field, object)
	case f.Gone:
		return fmt.Sprintf("takes a value out of %s of %s", f.Field, object)
	case f.precision == ofField:
		return fmt.Sprintf("sets %s of %s", f.Field, object)
	}
	return fmt.Sprintf("stores a certain value in %s of %s", f.Field, object)
}

// facts counts them.
type facts map[fact]int

func (all facts) add(w *probe.Record) {
	f := fact{action: "changes", resource: resourceOf(w)}
	if !w.Modifies() {
		f.action = w.Verb + "s"
	}
	if w.Modifies() && w.Leaves == nil && (w.Lock == "" || w.Lock == w.Version || !w.Succeeded()) {
		return // It has changed nothing.
	}
	all[f]++
	all[fact{f.action, f.resource, ofObject, probe.Leaf{}, w.Name}]++
	for _, leaf := range w.Leaves {
		for i, letter := range leaf.Field {
			if letter == '.' {
				all[fact{f.action, f.resource, ofParent, probe.Leaf{Field: leaf.Field[:i], Gone: leaf.Gone}, ""}]++
			}
		}
		all[fact{f.action, f.resource, ofField, probe.Leaf{Field: leaf.Field, Gone: leaf.Gone}, ""}]++
		all[fact{f.action, f.resource, ofValue, leaf, ""}]++
		all[fact{f.action, f.resource, ofObject, leaf, w.Name}]++
	}
}

func resourceOf(w *probe.Record) string {
	return strings.TrimSuffix(w.Qualified()+"/"+w.Subresource, "/")
}

// sample is what one test has written in one run.
type sample struct {
	passed bool
	// all has the facts of all its writes, and own those of the writes at the patch.
	all, own facts
	// resources are those of the writes at the patch, and landed counts these.
	resources map[string]bool
	landed    int
}

// sampleOf returns false if the test didn't run. One that has failed counts up to its failure, and the write
// that was last refused counts for what it would have stored.
func sampleOf(run *trace.Run, test string, at place) (s sample, ran bool) {
	outcomes := run.Outcomes()
	i := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Test == test })
	if i < 0 {
		return s, false
	}
	s = sample{passed: outcomes[i].Failure == nil, all: facts{}, own: facts{}, resources: map[string]bool{}}
	failedAt, deleted := run.FailedAt(test), map[call.Request]bool{}
	var refused *probe.Record
	for _, w := range run.Requests() {
		own := at.has(w)
		byTest := w.Caller == call.ByTest && !w.Detached || own && w.Caller != call.ByController
		if w.During != test || !byTest || w.Reads() || w.DryRun || deleted[w.Request] || !s.passed && w.Start.After(failedAt) {
			continue
		}
		if own {
			s.resources[resourceOf(w)] = true
		}
		switch {
		case w.Succeeded() && own:
			refused = nil
			s.landed++
			s.own.add(w)
			fallthrough
		case w.Succeeded():
			s.all.add(w)
			deleted[w.Request] = w.Verb == call.Delete // A wait may delete at each poll until the object has gone.
		case own && w.Code == http.StatusConflict:
			refused = w
		}
	}
	if refused != nil && !s.passed {
		s.all.add(refused)
	}
	return s, true
}

// leastSamples is how many runs each side needs. With one, a random value can't be told from a steady one.
const leastSamples = 2

// meaning compares what one test writes before a patch and after it.
type meaning struct {
	// old has every run in which the test ran, and patched those in which it passed.
	old, patched []sample
	// restores says that the old code loses a change, so that the patch must make one that it didn't.
	restores bool
}

func passing(samples []sample) []sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return !s.passed })
}

// atPatch reports whether the patched code writes a resource at the patch.
func (m meaning) atPatch(resource string) bool {
	return slices.ContainsFunc(m.patched, func(s sample) bool { return s.resources[resource] })
}

// reference returns the old runs that show what the test means: those that passed or, for lack of them, those
// that got furthest.
func (m meaning) reference() []sample {
	if passed := passing(m.old); len(passed) >= leastSamples {
		return passed
	}
	writes := slices.ContainsFunc(m.patched, func(s sample) bool { return len(s.resources) > 0 })
	reached := slices.DeleteFunc(slices.Clone(m.old), func(s sample) bool { return !s.passed && writes && len(s.resources) == 0 })
	slices.SortStableFunc(reached, func(a, b sample) int { return len(b.all) - len(a.all) })
	return reached[:min(len(reached), leastSamples)]
}

func (m meaning) comparable() bool {
	return len(m.reference()) >= leastSamples && len(m.patched) >= leastSamples
}

// spread is how often some runs have a fact.
type spread struct{ least, most, runs int }

func spreadOf(f fact, samples []sample) (s spread) {
	for i, sample := range samples {
		count := sample.all[f]
		if i == 0 || count < s.least {
			s.least = count
		}
		s.most = max(s.most, count)
		s.runs += min(count, 1)
	}
	return s
}

// sortedFacts returns those of some runs, the most telling first.
func sortedFacts(samples []sample) []fact {
	all := facts{}
	for _, s := range samples {
		maps.Copy(all, s.all)
	}
	rank := map[precision]int{ofField: 0, ofValue: 1, ofParent: 2, ofResource: 3, ofObject: 4}
	return slices.SortedFunc(maps.Keys(all), func(a, b fact) int {
		return cmp.Or(rank[a.precision]-rank[b.precision], strings.Count(b.Field, ".")-strings.Count(a.Field, "."), strings.Compare(a.String(), b.String()))
	})
}

// exceeds returns a fact that one side has more often than the other: in every run or, at the patch, in several
// runs and never on the other side. doubt says that only one run has such a fact so far.
func (m meaning) exceeds(side, other []sample, excused func(fact) bool) (found *fact, doubt bool) {
	for _, f := range sortedFacts(side) {
		own, others := spreadOf(f, side), spreadOf(f, other)
		onlyHere := others.most == 0 && f.precision <= ofField && m.atPatch(f.resource)
		switch {
		case excused(f):
		case own.least > others.most, onlyHere && own.runs >= leastSamples:
			return &f, false
		case onlyHere:
			doubt = true
		}
	}
	return nil, doubt
}

// difference says how the patch changes what the test writes, or returns "". doubt says that more runs may yet
// show a difference. It takes a meaning that is comparable.
func (m meaning) difference() (difference string, doubt bool) {
	reference := m.reference()
	lost, doubt := m.exceeds(reference, m.patched, func(fact) bool { return false })
	if lost != nil {
		return fmt.Sprintf("the old code %v, and the patched code doesn't, or less often", lost), false
	}
	if m.restores && !m.landsOnce() {
		return "the change that was lost doesn't land just once", false
	}
	// A run that has failed doesn't show all that the old code does.
	if len(passing(reference)) == 0 {
		return "", doubt
	}
	gained, unsure := m.exceeds(m.patched, passing(reference), func(f fact) bool { return m.restores && m.atPatch(f.resource) })
	if gained != nil {
		return fmt.Sprintf("the patched code %v, and the old code doesn't, or less often", gained), false
	}
	return "", doubt || unsure
}

// landsOnce reports whether each write at the patch that changed nothing now changes something.
func (m meaning) landsOnce() bool {
	return slices.ContainsFunc(m.patched, func(s sample) bool {
		return len(s.own) > 0 && slices.ContainsFunc(m.reference(), func(old sample) bool { return old.landed == s.landed })
	})
}

// survives says what the writes at the patch fail to store in a run with a fault, or returns "". What they take
// away isn't compared, since that depends on what a rival has put there.
func (m meaning) survives(faulted sample) string {
	if faulted.landed == 0 {
		return "" // The rival may have made the write needless.
	}
	for _, f := range sortedFacts(m.patched[:1]) {
		usual := m.patched[0].own[f]
		steady := !slices.ContainsFunc(m.patched, func(s sample) bool { return s.own[f] != usual })
		// Two runs in one second may share a time, so the old code must have had the value too.
		known := spreadOf(f, m.reference()).least > 0 || m.restores && f.precision == ofField
		// A write of a whole part also undoes what a rival has done there.
		differs := faulted.own[f] < usual || faulted.own[f] > usual && f.precision != ofParent
		if usual > 0 && steady && known && !f.Gone && f.Field != "" && differs {
			return fmt.Sprintf("the patched code %v with no fault, but not just so when it has to try again", f)
		}
	}
	return ""
}
