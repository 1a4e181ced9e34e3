package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"al.essio.dev/pkg/shellescape"

	"github.com/flakekit/flakekit/stress"
)

const (
	statusRace      = "race"
	statusUnguarded = "unguarded"
)

// findingsStatus claims a race only if timing alone broke a test, which a forced conflict doesn't show.
func findingsStatus(findings []stress.Finding) string {
	if slices.ContainsFunc(findings, func(f stress.Finding) bool { return !f.Forced }) {
		return statusRace
	}
	return statusUnguarded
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

// delayCoverage says how many of the planned timing trials were made.
func delayCoverage(h *stress.Hunt) string {
	if len(h.Faults) == 1 && huntedConflicts(h) {
		return ""
	} else if len(h.Delays) == 0 {
		return "no trials were planned"
	}
	return fmt.Sprintf("%d of %d planned trials finished", len(h.Delays)-len(unfinished(h)), len(h.Delays))
}

// huntCoverage is both coverages, as sentences.
func huntCoverage(h *stress.Hunt) (text string) {
	if huntedConflicts(h) {
		text = "Write sites: " + coverage(h) + ". "
	}
	if delays := delayCoverage(h); delays != "" {
		text += "Delays: " + delays + "."
	}
	return strings.TrimSpace(text)
}

// unfinished describes each timing trial that was not begun, or not seen through.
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
	return fmt.Sprintf("%s failed when %s, but %s (%d of %d with the delay, %d of %d with none)",
		cmp.Or(u.Location, u.Test), u.When, u.Reason, u.Failures, u.Trials, u.ControlFailures, u.Controls)
}

func replayCommand(r *stress.Report, f stress.Finding) string {
	return shellescape.QuoteCommand([]string{"flakekit", "replay", r.Dir, f.ID})
}

// details are the labelled lines below a finding's first.
func details(r *stress.Report, f stress.Finding) (lines [][2]string) {
	end := [][2]string{{"fix", f.Fix}, {"replay", replayCommand(r, f)}}
	if t := f.Timing; t != nil {
		lines = append(lines, [2]string{"cause", t.Cause})
		if t.OperatorBug != "" {
			lines = append(lines, [2]string{"rival", t.OperatorBug + ": this may be an operator bug"})
		} else if len(f.Rivals) > 0 {
			lines = append(lines, [2]string{"rival", strings.Join(f.Rivals, ", ")})
		}
		fails := fmt.Sprintf("%s (%d of %d with %d ms, %d of %d with no delay)", cmp.Or(f.Test, "the suite"), f.Failures, f.Trials, t.Millis, t.ControlFailures, t.Controls)
		return append(append(lines, [2]string{"fails", fails}), end...)
	}
	for _, caller := range f.Callers {
		lines = append(lines, [2]string{"from", caller})
	}
	what, when := " wrote it between the test's read and write", "when the rival wins"
	if f.Forced {
		what, when = " writes it too", "under a forced conflict"
	}
	for _, rival := range f.Rivals {
		lines = append(lines, [2]string{"rival", rival + what})
	}
	fails := fmt.Sprintf("%s (%d of %d %s)", f.Test, f.Failures, f.Trials, when)
	if f.Location != f.Site && f.Location != "" {
		fails += ", at " + f.Location
	}
	return append(append(lines, [2]string{"fails", fails}), end...)
}

func findingLabel(f stress.Finding) string {
	if f.Forced {
		return "UNGUARDED"
	} else if f.Timing != nil {
		return "TIMING"
	}
	return "RACE"
}

func findingText(r *stress.Report, f stress.Finding) string {
	text := f.Site + " " + f.Summary
	for _, line := range details(r, f) {
		text += "\n" + line[0] + ": " + line[1]
	}
	return text
}

func huntHeadline(r *stress.Report) string {
	switch len(r.Findings) {
	case 0:
		return "no findings"
	case 1:
		return "1 finding"
	}
	return fmt.Sprint(len(r.Findings), " findings")
}

func huntEffort(r *stress.Report) string {
	return fmt.Sprintf("%.0fs; controls: %d, trials: %d", r.Hunt.Seconds, r.Runs, r.Hunt.Trials)
}

func (t Terminal) hunt(r *stress.Report) {
	if len(r.Groups) > 0 {
		fmt.Fprint(t.W, "These failed in the controls, without any fault:\n\n")
	}
	t.groups(r)
	table := tabwriter.NewWriter(t.W, 0, 0, 2, ' ', 0)
	for _, s := range r.Hunt.Sites {
		// A race is told in full below.
		if s.Verdict != stress.SiteRacy && (s.Verdict != stress.SiteNoRival || len(r.Hunt.Sites) <= terminalPassing) {
			fmt.Fprintf(table, "  %s\t%s\t%s\n", oneLine(string(s.Verdict)), oneLine(s.Site), oneLine(s.Reason))
		}
	}
	for _, u := range r.Hunt.Unconfirmed {
		fmt.Fprintf(table, "  unconfirmed\t%s\n", oneLine(unconfirmedText(u)))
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
	}
	status := suiteStatus(r)
	fmt.Fprintf(t.W, "\n%s  %s\n", t.paint(status, strings.ToUpper(status)), huntHeadline(r))
	if huntedConflicts(r.Hunt) {
		t.field("    ", "sites", coverage(r.Hunt))
	}
	t.field("    ", "delays", delayCoverage(r.Hunt))
	if r.FailedRuns > 0 {
		t.field("    ", "but", fmt.Sprintf("%d of %d controls failed without any fault", r.FailedRuns, r.Runs))
	}
	t.footer(r, huntEffort(r))
}

func huntMarkdown(w io.Writer, r *stress.Report) {
	fmt.Fprintf(w, "The hunt has **%s**. %s\n\n", huntHeadline(r), huntCoverage(r.Hunt))
	for _, f := range first(r.Findings, markdownRows) {
		fmt.Fprintf(w, "<pre>%s  %s</pre>\n\n", findingLabel(f), literal(findingText(r, f)))
	}
	for _, u := range first(r.Hunt.Unconfirmed, markdownRows) {
		fmt.Fprintf(w, "<pre>unconfirmed: %s</pre>\n\n", literal(unconfirmedText(u)))
	}
	if lines := abridged(unfinished(r.Hunt), markdownRows); len(lines) > 0 {
		for i := range lines {
			lines[i] = literal(lines[i])
		}
		fmt.Fprintf(w, "<details><summary>Unfinished trials</summary><pre>%s</pre></details>\n\n", strings.Join(lines, literal("\n")))
	}
}

// addHunt gives each finding a case.
func (root *junitRoot) addHunt(r *stress.Report) {
	for _, f := range r.Findings {
		root.add(junitCase{Class: f.Package, Name: "[" + f.Fault + " at " + f.Site + "]", Failure: &junitProblem{f.Summary, statusRace, findingText(r, f)}})
	}
}
