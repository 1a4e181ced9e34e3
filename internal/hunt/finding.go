package hunt

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
)

// finding describes a confirmed case. It has no ID yet.
func (s *search) finding(c fault.Case) (result.Finding, error) {
	explained, _, err := s.explanation(c)
	if err != nil {
		return result.Finding{}, err
	}
	best, diagnosis := c.Proof[0], explained.Diagnosis
	d := &fault.Draft{Explained: explained, Recipe: s.recipe(c), Finding: result.Finding{
		Key: s.keyOf(c), Fault: c.Intervention.Fault, Package: s.pkg.ImportPath, Test: best.Test, Site: place(best), Rivals: append([]string{}, explained.Rivals...),
		Location: best.Failure.Location, Message: best.Failure.Message, Log: logOf(best),
		Failures: c.Tally.With.Failures, Trials: c.Tally.With.Runs, ControlFailures: c.Tally.Without.Failures, Controls: c.Tally.Without.Runs,
		Diagnosis: &diagnosis, Fix: explained.Advice, Timeline: explained.Timeline, NewServers: s.onNewServers(c),
	}}
	// The line to change is there so that flakekit fix can tell whether it has been edited.
	lines := []string{d.Recipe.Location, diagnosis.At}
	for _, wait := range diagnosis.Waits {
		lines = append(lines, wait.Lines...)
	}
	d.Recipe.Asserts = source.ChecksumsOf(s.code, lines...)
	if caller := best.Failure.Caller; caller != "" && c.Write == "" {
		d.Callers = []string{caller}
	}
	if err := faults.Named(d.Fault).Describe(s.known(), c, d); err != nil {
		return d.Finding, err
	}
	d.Finding.Recipe, err = json.Marshal(d.Recipe)
	return d.Finding, err
}

// recipe narrows the search's scope to a part of the suite only if the case's proof did.
func (s *search) recipe(c fault.Case) fault.Recipe {
	q := c.Intervention
	r := fault.Recipe{Form: fault.RecipeForm, Orders: q.Orders, Sequence: q.Sequence, Flags: s.scope.Flags, Test: q.Test, Location: c.Seen.Failure.Location}
	r.Fresh = s.fresh || s.hasLeased() && !slices.ContainsFunc(c.Proof, func(a experiment.Answer) bool { return a.Trial.Warm })
	if slices.ContainsFunc(c.Proof, func(a experiment.Answer) bool { return a.Trial.Part != nil }) {
		r.Flags = s.part([]experiment.Question{q}, s.config.Args)
	}
	return r
}

// number gives each finding an ID: its fault's letter, and its place among those with that letter.
func number(findings []result.Finding) {
	counts := map[rune]int{}
	for i, f := range findings {
		letter := faults.Named(f.Fault).About().Letter
		counts[letter]++
		findings[i].ID = fmt.Sprintf("%c%d", letter, counts[letter])
	}
}

// when completes "it failed when", for a case that isn't a finding.
func (s *search) when(c fault.Case) string {
	if c.When != "" {
		return c.When
	}
	return faults.Named(c.Intervention.Fault).When(s.known(), c)
}
