package fix

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/rewrite"
	"github.com/flakekit/flakekit/internal/code/vet"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// candidate is one way to mend a finding.
type candidate struct {
	// file is the name of source in the module.
	file   string
	source rewrite.File
	edits  []rewrite.Edit
	// about has the write or the check that is patched.
	about lines
	// does completes "the patch". restores is as in meaning.
	does     string
	restores bool
}

// guess is the candidates that take the same statements for the test's change, and differ only in style.
type guess []candidate

// planner writes the candidates for one finding.
type planner struct {
	code   *vet.Code
	module *gotest.Module
	result.Finding
	// now says where the finding's lines are today.
	now map[string]string
}

// causeOf also knows the findings of the first release, which have no diagnosis.
func causeOf(f result.Finding) (cause result.Cause, at string) {
	switch {
	case f.Diagnosis != nil:
		return f.Diagnosis.Cause, f.Diagnosis.At
	case f.Fault == conflict.Name && strings.HasSuffix(f.Summary, "with no retry"):
		return result.CauseUnretriedWrite, f.Site
	case f.Fault == conflict.Name:
		return result.CauseBrokenRetry, f.Site
	}
	return result.CauseUnknown, ""
}

// linesOf returns those that a finding's patch may be at, the likeliest first.
func linesOf(f result.Finding) []string {
	cause, at := causeOf(f)
	if isLostWrite(cause) {
		return slices.Compact(slices.Concat([]string{at, f.Site}, f.Callers))
	}
	return slices.Compact([]string{at, f.Location})
}

func waitsOf(f result.Finding) []result.Wait { return cmp.Or(f.Diagnosis, &result.Diagnosis{}).Waits }

// namingLines returns those at which a finding's test names the objects that it could wait for.
func namingLines(f result.Finding) (lines []string) {
	for _, wait := range waitsOf(f) {
		lines = append(lines, wait.Lines...)
	}
	return lines
}

// mostWaits bounds the waits that are tried for one finding, since each takes a proof.
const mostWaits = 4

// waits returns a guess for each wait that can be written at the line to change, or why there is none.
func (p planner) waits() (all []guess, first error) {
	name, line := gotest.SplitLocation(p.now[p.Diagnosis.At])
	source, err := p.code.File(filepath.Join(p.module.Dir, name))
	if err != nil {
		return nil, fmt.Errorf("in %s, %w", name, err)
	}
	var later []guess
	for _, wait := range p.Diagnosis.Waits {
		var naming []int
		for _, location := range wait.Lines {
			if file, line := gotest.SplitLocation(p.now[location]); file == name {
				naming = append(naming, line)
			}
		}
		patches, err := source.Await(line, wait, naming)
		first = cmp.Or(first, err)
		for i, edits := range patches {
			g := guess{{file: name, source: source, edits: edits, about: lines{line, line}, does: "waits for " + rewrite.Describe(wait)}}
			if i == 0 {
				all = append(all, g)
			} else {
				later = append(later, g)
			}
		}
	}
	if all == nil {
		return nil, fmt.Errorf("in %s, %w. By hand: %s", name, first, p.Fix)
	}
	all = append(all, later...)
	return all[:min(len(all), mostWaits)], nil
}

// guesses returns those to try in turn, or why there is none.
func (p planner) guesses() (all []guess, first error) {
	if len(waitsOf(p.Finding)) > 0 {
		return p.waits()
	}
	for _, location := range linesOf(p.Finding) {
		name, line := gotest.SplitLocation(p.now[location])
		source, err := p.code.File(filepath.Join(p.module.Dir, name))
		var found []guess
		if err == nil {
			found, err = p.at(candidate{file: name, source: source, about: lines{line, line}})
		}
		all = append(all, found...)
		if first == nil || errors.Is(first, errNothingThere) || errors.Is(first, rewrite.ErrChangedByCaller) && !errors.Is(err, errNothingThere) {
			first = fmt.Errorf("in %s, %w", name, cmp.Or(err, errNothingThere))
		}
		// The change to an object may be made by any of a write's callers. A check has one right place.
		if !p.writes() && !errors.Is(err, errNothingThere) {
			break
		}
	}
	if all != nil {
		return all, nil
	}
	return nil, first
}

func (p planner) writes() bool {
	cause, _ := causeOf(p.Finding)
	return isLostWrite(cause)
}

func isLostWrite(cause result.Cause) bool {
	return cause == result.CauseUnretriedWrite || cause == result.CauseBrokenRetry || cause == result.CauseExhaustedRetry
}

var errNothingThere = errors.New("has no write or check in a form that fix knows")

// at returns the guesses for the line of a candidate that has no edits yet.
func (p planner) at(c candidate) (guesses []guess, err error) {
	cause, _ := causeOf(p.Finding)
	line := c.about.first
	check, write := c.source.CheckOn(line), c.source.WriteOn(line)
	waits := cause == result.CauseEarlyAssertion || cause == result.CauseStaleRead
	switch {
	case waits && check != nil:
		c.does = "waits for what was only checked"
		c.edits, err = c.source.Wait(check, cause == result.CauseStaleRead)
		if err != nil {
			return nil, err
		}
		return []guess{{c}}, nil
	case waits || write == nil:
		return nil, fmt.Errorf("line %d %w", line, errNothingThere)
	case cause == result.CauseExhaustedRetry:
		return outlastings(c, write)
	}
	diagnostics := p.code.BrokenRetry(c.source.Path(), line)
	if len(diagnostics) > 0 && !slices.ContainsFunc(diagnostics, func(d vet.Diagnostic) bool { return d.Patches == nil }) {
		guesses = mendings(c, diagnostics)
	}
	c.does = "reads again and makes the change in a retry"
	var retries []guess
	for _, style := range p.styles() {
		patches, unfit := c.source.Guesses(func(f rewrite.File) ([]rewrite.Edit, error) { return f.Retry(write, style) })
		// The other two apply only to some files, which is no reason to give.
		if style == rewrite.ClientGo || style == rewrite.Patient {
			err = cmp.Or(err, unfit)
		}
		for i, edits := range patches {
			if i == len(retries) {
				retries = append(retries, nil)
			}
			c.edits = edits
			if !has(slices.Concat(guesses, retries), edits) {
				retries[i] = append(retries[i], c)
			}
		}
	}
	return append(guesses, retries...), err
}

// outlastings returns the guesses for a retry that runs out. The first ends the race, and the second only makes it
// hard to lose.
func outlastings(c candidate, write *ast.CallExpr) (guesses []guess, first error) {
	add := func(does string, rewrite func(*ast.CallExpr) ([]rewrite.Edit, error)) {
		edits, err := rewrite(write)
		first = cmp.Or(first, err)
		if err == nil {
			c.does, c.edits = does, edits
			guesses = append(guesses, guess{c})
		}
	}
	add("sends a merge patch, which can't conflict", c.source.MergePatch)
	add("gives the retry five seconds", c.source.Persist)
	return guesses, first
}

func (p planner) styles() []rewrite.Style {
	if slices.ContainsFunc(p.Timeline, func(s result.Step) bool { return !s.Rival && s.Cached }) {
		return []rewrite.Style{rewrite.Testkit, rewrite.Patient, rewrite.Gomega}
	}
	return []rewrite.Style{rewrite.Testkit, rewrite.ClientGo, rewrite.Patient, rewrite.Gomega}
}

func has(guesses []guess, edits []rewrite.Edit) bool {
	return slices.ContainsFunc(slices.Concat(guesses...), func(c candidate) bool { return slices.Equal(c.edits, edits) })
}
