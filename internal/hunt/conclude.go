package hunt

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/sandbox"
)

// conclude completes the report, and drops the folders that it doesn't point to.
func (h *hunter) conclude() error {
	r := h.report
	r.Hunt.Trials = h.finished
	if h.outOfBudget {
		r.Gaps = append(r.Gaps, h.budget.gap())
	}
	if err := h.concludeSites(); err != nil {
		return err
	}
	if err := h.concludeFailures(); err != nil {
		return err
	}
	h.concludeUnconfirmed()
	h.concludeCoverage()
	contested := false
	for _, s := range h.searches {
		h.checkReach(s)
		h.checkAccepted(s)
		for _, note := range s.review.Notes {
			r.Notes = add(r.Notes, note)
		}
		contested = contested || s.isPlain() || s.known().Contested() || len(s.besideOutsiders(h.config.UseCluster)) > 0
	}
	if r.FailedRuns > 0 && slices.ContainsFunc(r.Tests, func(t result.Test) bool { return t.Failures == t.Runs && len(t.Kinds) > 0 }) {
		r.Notes = append(r.Notes, "some tests failed in every run with no fault, so whatever lies behind those failures was not seen")
	}
	if !contested && len(r.Hunt.Delays) == 0 {
		r.Notes = append(r.Notes, "no delay was tried: no controller was seen beside these tests, for them to race with. A Reconcile that a test calls is its own sequence")
	}
	h.applyBaseline()
	h.checkAnnounced()
	if !h.resumable {
		h.dropFolders()
	}
	return nil
}

func logOf(a experiment.Answer) string { return path.Join(a.Trial.Folder, outdir.LogName) }

// place returns the best that is known of where an answer's test failed.
func place(a experiment.Answer) string {
	return cmp.Or(a.Failure.Location, a.Failure.Test.Declared, a.Test, a.Trial.Package)
}

// concludeFailures adds the findings that aren't about a site. Of one letter, those that need the least delay come first.
func (h *hunter) concludeFailures() error {
	r := h.report
	var findings []result.Finding
	for _, s := range h.searches {
		var blamed []string
		for _, c := range slices.Concat(s.review.Cases, s.naturalCases()) {
			if c.Verdict != experiment.Confirmed || c.Write != "" {
				continue
			}
			f, err := s.finding(c)
			if err != nil {
				return err
			}
			findings = append(findings, f)
			blamed = append(blamed, f.Diagnosis.At)
		}
		for _, surplus := range s.surpluses {
			if line := s.code.Site(surplus.Frames); !slices.Contains(blamed, line) {
				blamed = append(blamed, line)
				r.Notes = append(r.Notes, fmt.Sprintf("this may be an operator bug, though no finding shows it: while watch events came late, %s created %d %s objects, and at most %d with no delay",
					line, surplus.Made, s.known().Kind(surplus.Qualified()), surplus.Usual))
			}
		}
	}
	listed := append(faults.All(), faults.Named(result.NoFault))
	place := func(f result.Finding) int {
		letter := faults.Named(f.Fault).About().Letter
		return slices.IndexFunc(listed, func(other fault.Fault) bool { return other.About().Letter == letter })
	}
	leastStall := func(f result.Finding) int64 { return cmp.Or(f.Timing, &result.Timing{}).LeastMillis }
	slices.SortStableFunc(findings, func(a, b result.Finding) int {
		return cmp.Or(place(a)-place(b), cmp.Compare(leastStall(a), leastStall(b)), gotest.CompareLocations(a.Site, b.Site))
	})
	r.Findings = append(r.Findings, findings...)
	number(r.Findings)
	return nil
}

func (h *hunter) dropFolders() {
	var logs []string
	for _, f := range slices.Concat(h.report.Findings, h.report.Accepted) {
		logs = append(logs, f.Log)
	}
	for _, u := range h.report.Hunt.Unconfirmed {
		logs = append(logs, u.Log)
	}
	for _, s := range h.searches {
		for _, t := range s.history.Trials {
			if !t.First && !h.config.KeepLogs && !slices.Contains(logs, path.Join(t.Folder, outdir.LogName)) {
				_ = sandbox.Remove(filepath.Join(h.report.Dir, t.Folder))
			}
		}
	}
}

// add appends an item unless the set has it already.
func add(set []string, item string) []string {
	if slices.Contains(set, item) {
		return set
	}
	return append(set, item)
}
