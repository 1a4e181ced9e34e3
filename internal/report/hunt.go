package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/flakekit/flakekit/internal/shell"
	"github.com/flakekit/flakekit/stress"
)

const (
	statusRace      = "race"
	statusUnguarded = "unguarded"
)

// findingsStatus claims a race only if a fault broke a test by timing or order, which a forced
// conflict doesn't show. With failures alone that came by themselves, it goes by their rates.
func findingsStatus(findings []stress.Finding) string {
	switch {
	case slices.ContainsFunc(findings, func(f stress.Finding) bool { return !isUnguarded(f) && f.Fault != faultNone }):
		return statusRace
	case slices.ContainsFunc(findings, isUnguarded):
		return statusUnguarded
	case slices.ContainsFunc(findings, func(f stress.Finding) bool { return f.Failures < f.Trials }):
		return statusFlaky
	}
	return statusAlways
}

// coverage says how much of a suite's writing the hunt has judged.
func coverage(h *stress.Hunt) string {
	count, contended := map[stress.SiteVerdict]int{}, 0
	for _, s := range h.Sites {
		if count[s.Verdict]++; len(s.Rivals) > 0 {
			contended++
		}
	}
	text := fmt.Sprintf("%d seen, %d contended, %d sound, %d racy", len(h.Sites), contended, count[stress.SiteSound], count[stress.SiteRacy])
	for _, verdict := range []stress.SiteVerdict{stress.SiteUnguarded, stress.SiteUndecided, stress.SiteIgnored} {
		if count[verdict] > 0 {
			text += fmt.Sprintf(", %d %s", count[verdict], verdict)
		}
	}
	return text
}

func huntedConflicts(h *stress.Hunt) bool { return slices.Contains(h.Faults, "conflict") }

// delayCoverage says how many of the schedules have reached all their tests.
func delayCoverage(h *stress.Hunt) string {
	if !slices.ContainsFunc(h.Faults, func(f string) bool { return f == "watch-lag" || strings.HasPrefix(f, "slow-") }) {
		return ""
	} else if len(h.Delays) == 0 {
		return "no test has anything to delay"
	}
	return fmt.Sprintf("%d of %d schedules finished", len(h.Delays)-len(unfinished(h)), len(h.Delays))
}

// testCoverage says how many tests the faults have reached.
func testCoverage(h *stress.Hunt) string {
	if len(h.Coverage) == 0 {
		return ""
	}
	missed, untouched := len(missedTests(h)), len(untouchedTests(h))
	text := fmt.Sprintf("%d of %d had every fault that applies", len(h.Coverage)-missed-untouched, len(h.Coverage))
	if untouched > 0 {
		text += fmt.Sprintf(", %d have nothing for the faults to act on", untouched)
	}
	if missed > 0 {
		text += fmt.Sprintf(", %d were missed", missed)
	}
	return text
}

// missedTests describes each test that a fault should have reached and didn't.
func missedTests(h *stress.Hunt) (lines []string) {
	for _, c := range h.Coverage {
		if len(c.Missed) > 0 {
			lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s, by %s: %s", c.Test, strings.Join(c.Missed, ", "), c.Reason), ": "))
		}
	}
	return lines
}

// untouchedTests names those that no chosen fault applies to.
func untouchedTests(h *stress.Hunt) (names []string) {
	for _, c := range h.Coverage {
		if len(c.Reached)+len(c.Missed) == 0 {
			names = append(names, c.Test)
		}
	}
	return names
}

// huntCoverage is all coverages, as sentences.
func huntCoverage(h *stress.Hunt) (text string) {
	if h.Chased != nil {
		return ""
	}
	if huntedConflicts(h) {
		text = "Write sites: " + coverage(h) + ". "
	}
	if delays := delayCoverage(h); delays != "" {
		text += "Delays: " + delays + ". "
	}
	if tests := testCoverage(h); tests != "" {
		text += "Tests: " + tests + "."
	}
	return strings.TrimSpace(text)
}

// unfinished describes each schedule that has not reached all its tests.
func unfinished(h *stress.Hunt) (lines []string) {
	for _, d := range h.Delays {
		if !d.Done {
			lines = append(lines, strings.TrimSuffix(d.Fault+", in which "+d.When+": "+d.Reason, ": "))
		}
	}
	return lines
}

// abridged returns up to limit different lines, and says how many that leaves out.
func abridged(lines []string, limit int) (shown []string) {
	for _, line := range lines {
		if len(shown) < limit && !slices.Contains(shown, line) {
			shown = append(shown, line)
		}
	}
	if more := len(lines) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more, in the report", more))
	}
	return shown
}

func unconfirmedText(u stress.Unconfirmed) string {
	text := fmt.Sprintf("%s failed when %s, but %s", cmp.Or(u.Location, u.Test), u.When, u.Reason)
	if u.Trials == 0 {
		return fmt.Sprintf("%s (%d of %d with no fault)", text, u.ControlFailures, u.Controls)
	}
	return fmt.Sprintf("%s (%d of %d with the fault, %d of %d with none)", text, u.Failures, u.Trials, u.ControlFailures, u.Controls)
}

func unconfirmedLabel(r *stress.Report, u stress.Unconfirmed) string {
	if u.Refuted && isChase(r) {
		return "different"
	}
	if u.Refuted {
		return "refuted"
	}
	return "unconfirmed"
}

// ownFailures leaves out the failures that only ever followed another, or came for lack of other tests.
func ownFailures(h *stress.Hunt) []stress.Unconfirmed {
	return slices.DeleteFunc(slices.Clone(h.Unconfirmed), func(u stress.Unconfirmed) bool { return u.Follows != "" || u.Dependent })
}

func replayCommand(r *stress.Report, f stress.Finding) string {
	return shell.Command("flakekit", "replay", r.Dir, f.ID)
}

func huntHeadline(r *stress.Report) string {
	if isChase(r) {
		return chaseHeadline(r)
	}
	noun := "finding"
	if r.Hunt.Baseline != "" {
		noun = "new finding"
	}
	switch len(r.Findings) {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprint(len(r.Findings), " ", noun, "s")
}

func huntEffort(r *stress.Report) string {
	if isChase(r) {
		return fmt.Sprintf("%.0fs, %d runs", r.Hunt.Seconds, r.Hunt.Trials)
	}
	return fmt.Sprintf("%.0fs; controls: %d, trials: %d", r.Hunt.Seconds, r.Runs, r.Hunt.Trials)
}

func (t Terminal) hunt(r *stress.Report) {
	if len(r.Groups) > 0 && !Excused(r) {
		fmt.Fprint(t.W, "These failed in the controls, without any fault:\n\n")
		t.groups(r)
	}
	table := tabwriter.NewWriter(t.W, 0, 0, 2, ' ', 0)
	for _, s := range r.Hunt.Sites {
		// A race is told in full below.
		if s.Verdict != stress.SiteRacy && (s.Verdict != stress.SiteNoRival || len(r.Hunt.Sites) <= terminalPassing) {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", oneLine(string(s.Verdict)), oneLine(s.Site), oneLine(s.Reason))
		}
	}
	for _, u := range ownFailures(r.Hunt) {
		fmt.Fprintf(table, "  %s\t%s\n", unconfirmedLabel(r, u), oneLine(unconfirmedText(u)))
	}
	if n := len(r.Hunt.Unconfirmed) - len(ownFailures(r.Hunt)); n > 0 {
		fmt.Fprintf(table, "  refuted\tfailures that came only after another, or without the tests that they build on, in the report: %d\n", n)
	}
	for _, line := range abridged(missedTests(r.Hunt), terminalTrials) {
		fmt.Fprintf(table, "  missed\t%s\n", oneLine(line))
	}
	for _, line := range abridged(unfinished(r.Hunt), terminalTrials) {
		fmt.Fprintf(table, "  unfinished\t%s\n", oneLine(line))
	}
	_ = table.Flush()
	for _, f := range r.Findings {
		fmt.Fprintf(t.W, "\n%s  %s\n", t.paint(statusRace, findingLabel(f)), oneLine(f.Site+" "+f.Summary))
		for _, line := range details(r, f) {
			t.field("      ", line[0], line[1])
		}
		for _, row := range timelineRows(f) {
			fmt.Fprintf(t.W, "      %s\n", row)
		}
	}
	status := suiteStatus(r)
	fmt.Fprintf(t.W, "\n%s  %s\n", t.paint(status, strings.ToUpper(status)), huntHeadline(r))
	if isChase(r) {
		for _, line := range chaseDetails(r.Hunt) {
			t.field("    ", line[0], line[1])
		}
		t.footer(r, huntEffort(r))
		return
	}
	if huntedConflicts(r.Hunt) {
		t.field("    ", "sites", coverage(r.Hunt))
	}
	t.field("    ", "delays", delayCoverage(r.Hunt))
	t.field("    ", "tests", testCoverage(r.Hunt))
	for _, line := range gateDetails(r) {
		t.field("    ", line[0], line[1])
	}
	if r.FailedRuns > 0 && !Excused(r) {
		t.field("    ", "but", fmt.Sprintf("%d of %d controls failed without any fault", r.FailedRuns, r.Runs))
	}
	t.footer(r, huntEffort(r))
}

func huntMarkdown(w io.Writer, r *stress.Report) {
	if isChase(r) {
		chaseMarkdown(w, r)
	} else {
		fmt.Fprintf(w, "The hunt has **%s**. %s\n\n", huntHeadline(r), huntCoverage(r.Hunt))
	}
	for _, f := range first(r.Findings, markdownRows) {
		fmt.Fprintf(w, "<pre>%s  %s</pre>\n\n", findingLabel(f), literal(findingText(r, f)))
	}
	for _, line := range gateDetails(r) {
		fmt.Fprintf(w, "- %s: %s\n", line[0], code(line[1]))
	}
	fmt.Fprintln(w)
	for _, u := range first(ownFailures(r.Hunt), markdownRows) {
		fmt.Fprintf(w, "<pre>%s: %s</pre>\n\n", unconfirmedLabel(r, u), literal(unconfirmedText(u)))
	}
	markdownList(w, "Unfinished schedules", unfinished(r.Hunt))
	markdownList(w, "Tests that a fault missed", missedTests(r.Hunt))
	markdownList(w, "Tests that the faults don't apply to", untouchedTests(r.Hunt))
}

func markdownList(w io.Writer, title string, lines []string) {
	lines = abridged(lines, markdownRows)
	if len(lines) == 0 {
		return
	}
	for i := range lines {
		lines[i] = literal(lines[i])
	}
	fmt.Fprintf(w, "<details><summary>%s</summary><pre>%s</pre></details>\n\n", title, strings.Join(lines, literal("\n")))
}

// addHunt gives each finding a case.
func (root *junitRoot) addHunt(r *stress.Report) {
	for _, f := range r.Accepted {
		root.add(junitCase{Class: f.Package, Name: "[" + f.Fault + " at " + f.Site + "]", Skipped: &junitProblem{"the baseline accepts it", "accepted", findingText(r, f)}})
	}
	for _, f := range r.Findings {
		root.add(junitCase{Class: f.Package, Name: "[" + f.Fault + " at " + f.Site + "]", Failure: &junitProblem{f.Summary, statusRace, findingText(r, f)}})
	}
}
