package fix

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/vet"
	"github.com/flakekit/flakekit/stress"
)

// candidate is one way to mend a finding.
type candidate struct {
	// file is relative to the module's root.
	file, text string
	edits      []rewrite.Edit
	// does completes "the patch".
	does string
}

// planner writes the candidates for one finding.
type planner struct {
	code   *vet.Code
	module *gotest.Module
	stress.Finding
	// now returns where one of the finding's lines is today.
	now func(location string) string
}

// causeOf also knows the findings of the first release, which have no diagnosis.
func causeOf(f stress.Finding) (cause stress.Cause, at string) {
	switch {
	case f.Diagnosis != nil:
		return f.Diagnosis.Cause, f.Diagnosis.At
	case f.Fault == "conflict" && strings.HasSuffix(f.Summary, "with no retry"):
		return stress.CauseUnretriedWrite, f.Site
	case f.Fault == "conflict":
		return stress.CauseBrokenRetry, f.Site
	}
	return stress.CauseUnknown, ""
}

// linesOf returns those that a finding's patch may be at, the likeliest first.
func linesOf(f stress.Finding) []string {
	cause, at := causeOf(f)
	if cause == stress.CauseUnretriedWrite || cause == stress.CauseBrokenRetry {
		return slices.Compact(slices.Concat([]string{at, f.Site}, f.Callers))
	}
	return slices.Compact([]string{at, f.Location})
}

// candidates returns the patches to try in turn, or why there is none.
func (p planner) candidates() ([]candidate, error) {
	var first error
	for _, location := range linesOf(p.Finding) {
		name, line := gotest.SplitLocation(p.now(location))
		file, err := p.code.File(filepath.Join(p.module.Dir, name))
		var found []candidate
		if err == nil {
			found, err = p.at(file, line)
		}
		for i := range found {
			found[i].file, found[i].text = name, file.Text
		}
		switch {
		case len(found) > 0:
			return found, nil
		case first == nil || errors.Is(first, errNothingThere) || errors.Is(first, rewrite.ErrChangedByCaller) && !errors.Is(err, errNothingThere):
			first = fmt.Errorf("in %s, %w", name, err)
		}
		// Another line is worth a try only if this one isn't where the change belongs.
		if !errors.Is(err, errNothingThere) && !errors.Is(err, rewrite.ErrChangedByCaller) {
			break
		}
	}
	return nil, first
}

var errNothingThere = errors.New("has no write or check in a form that fix knows")

func (p planner) at(file rewrite.File, line int) (found []candidate, err error) {
	cause, _ := causeOf(p.Finding)
	add := func(does string) func([]rewrite.Edit, error) {
		return func(edits []rewrite.Edit, failure error) {
			if failure == nil {
				found = append(found, candidate{edits: edits, does: does})
			} else if err == nil {
				err = failure
			}
		}
	}
	check, write := file.CheckOn(line), file.WriteOn(line)
	waits := cause == stress.CauseEarlyAssertion || cause == stress.CauseStaleRead
	switch {
	case waits && check != nil:
		add("waits for what was only checked")(file.Wait(check, cause == stress.CauseStaleRead))
		return found, err
	case waits || write == nil:
		return nil, fmt.Errorf("line %d %w", line, errNothingThere)
	}
	diagnostics := p.code.BrokenRetry(file.Fset.File(file.Tree.Pos()).Name(), line)
	var mended []rewrite.Edit
	for _, d := range diagnostics {
		mended = append(mended, d.Fix...)
	}
	if len(diagnostics) > 0 && !slices.ContainsFunc(diagnostics, func(d vet.Diagnostic) bool { return d.Fix == nil }) {
		add("mends the retry")(mended, nil)
	}
	const retries = "reads again and makes the change in a retry"
	usual := []rewrite.Style{rewrite.ClientGo, rewrite.Patient}
	if slices.ContainsFunc(p.Timeline, func(s stress.Step) bool { return !s.Rival && strings.HasSuffix(s.Action, "from the cache") }) {
		usual = usual[1:]
	}
	// These two apply only to some files, which is no reason to give.
	optional := func(style rewrite.Style) {
		if edits, unfit := file.Retry(write, style); unfit == nil {
			add(retries)(edits, nil)
		}
	}
	optional(rewrite.Testkit)
	for _, style := range usual {
		add(retries)(file.Retry(write, style))
	}
	optional(rewrite.Gomega)
	return found, err
}
