package report

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/stress"
)

// Beyond these, the terminal points to the HTML report.
const (
	terminalPassing = 40
	terminalFailing = 100
	terminalGroups  = 20
	terminalMessage = 6
	terminalTrials  = 3
)

// Terminal prints reports for people.
type Terminal struct {
	W      io.Writer
	Colour bool
}

var colours = map[string]string{
	statusReproduced: "31", statusNotReproduced: "35", statusUnconfirmed: "35",
	statusRace: "31", statusUnguarded: "33", statusPass: "32", statusFlaky: "33", statusAlways: "31", statusFailed: "31", statusUnknown: "35",
	string(stress.VerdictBetter): "32", string(stress.VerdictWorse): "31", string(stress.VerdictCantTell): "35",
}

func (t Terminal) paint(status, text string) string {
	if !t.Colour {
		return text
	}
	return "\x1b[1;" + colours[status] + "m" + text + "\x1b[0m"
}

// field prints a labelled line of users' text.
func (t Terminal) field(indent, label, text string) {
	if text != "" {
		fmt.Fprintf(t.W, "%s%-7s %s\n", indent, label, oneLine(text))
	}
}

// Report prints the tests, the failures, and last the verdict.
func (t Terminal) Report(r *result.Report) {
	if r.Hunt != nil {
		t.hunt(r)
		return
	}
	t.tests(r)
	t.groups(r)
	for _, trouble := range r.Trouble {
		fmt.Fprintf(t.W, "harness trouble, counted apart: %s (attempts: %d)\n", oneLine(trouble.Reason), trouble.Attempts)
		t.field("    ", "package", trouble.Package)
		t.field("    ", "log", logPath(r, trouble.Example.Log))
		fmt.Fprintln(t.W)
	}
	status := suiteStatus(r)
	fmt.Fprintf(t.W, "%s  runs failed: %v\n", t.paint(status, strings.ToUpper(status)), r.Rate())
	t.footer(r, effort(r))
}

func (t Terminal) footer(r *result.Report, took string) {
	t.field("    ", "took", took)
	if r.TroubledRuns > 0 {
		t.field("    ", "note", fmt.Sprintf("runs spoiled by a taken port or a server that didn't start: %d", r.TroubledRuns))
	}
	for _, gap := range r.Gaps {
		t.field("    ", "but", gap)
	}
	for _, note := range r.Notes {
		t.field("    ", "note", note)
	}
	t.field("    ", "report", filepath.Join(r.Dir, outdir.HTML))
	t.field("    ", "next", nextLine(r))
}

func (t Terminal) tests(r *result.Report) {
	failed, passed := byFailures(r)
	shown := first(failed, terminalFailing)
	if len(passed) <= terminalPassing {
		shown = append(shown, passed...)
	}
	var packages []string
	rows := map[string][]result.Test{}
	for _, test := range shown {
		if rows[test.Package] == nil {
			packages = append(packages, test.Package)
		}
		rows[test.Package] = append(rows[test.Package], test)
	}
	for _, name := range packages {
		fmt.Fprintln(t.W, oneLine(name))
		table := tabwriter.NewWriter(t.W, 0, 0, 2, ' ', 0)
		for _, test := range rows[name] {
			status, name := status(test.Rate()), strings.ReplaceAll(oneLine(test.Name), "\t", " ")
			if how := how(test); how != "" {
				name += "  [" + oneLine(how) + "]"
			}
			fmt.Fprintf(table, "  %s\t%v\t%s\n", t.paint(status, status), test.Rate(), name)
		}
		_ = table.Flush()
		fmt.Fprintln(t.W)
	}
	if more := len(failed) - terminalFailing; more > 0 {
		fmt.Fprintf(t.W, "%d more failing tests are in the report\n\n", more)
	}
	if len(passed) > terminalPassing {
		fmt.Fprintf(t.W, "%d tests never failed; the report lists them\n\n", len(passed))
	}
}

func (t Terminal) groups(r *result.Report) {
	for _, g := range first(r.Groups, terminalGroups) {
		t.group(r, g)
	}
	if more := len(r.Groups) - terminalGroups; more > 0 {
		fmt.Fprintf(t.W, "%d more groups of failures are in the report\n\n", more)
	}
}

func (t Terminal) group(r *result.Report, g result.Group) {
	indent, title := "", oneLine(groupTitle(g))
	if g.Follows != "" {
		indent, title = "    ", title+", only ever after "+oneLine(g.Follows)
	}
	fmt.Fprintf(t.W, "%s%-3s %s  %v\n", indent, oneLine(g.ID), title, groupRate(g))
	indent += "    "
	t.field(indent, "from", strings.Join(g.Callers, ", "))
	t.field(indent, "cause", g.Cause)
	t.field(indent, "suspect", unrecovered(g))
	for _, test := range first(g.Tests, 3) {
		t.field(indent, "test", test)
	}
	if more := len(g.Tests) - 3; more > 0 {
		t.field(indent, "test", fmt.Sprintf("and %d more", more))
	}
	for _, line := range firstLines(g.Message, terminalMessage) {
		if runes := []rune(line); len(runes) > 240 {
			line = string(runes[:240]) + "…"
		}
		fmt.Fprintf(t.W, "%s| %s\n", indent, oneLine(line))
	}
	t.field(indent, "log", logPath(r, example(g).Log))
	t.field(indent, "dump", logPath(r, example(g).Goroutines))
	t.field(indent, "rerun", g.Rerun)
	fmt.Fprintln(t.W)
}

func logPath(r *result.Report, name string) string {
	if name == "" {
		return ""
	}
	return filepath.Join(r.Dir, name)
}

// Comparison prints what stress.Compare found.
func (t Terminal) Comparison(c stress.Comparison) {
	if len(c.Tests) > 0 {
		side := func(rate result.Rate) string {
			if rate.Runs == 0 {
				return "didn't run"
			}
			return fmt.Sprintf("%d/%d", rate.Failures, rate.Runs)
		}
		table := tabwriter.NewWriter(t.W, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "before\tafter\tp\ttest")
		for _, test := range first(c.Tests, terminalFailing) {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", side(test.Before), side(test.After), pValue(test.P), oneLine(test.Name))
		}
		_ = table.Flush()
		fmt.Fprintln(t.W)
	}
	verdict := string(c.Verdict)
	fmt.Fprintf(t.W, "%s  p = %s by Fisher's exact test, two-sided\n", t.paint(verdict, strings.ToUpper(verdict)), pValue(c.P))
	t.field("    ", "before", c.Before.String())
	t.field("    ", "after", c.After.String())
	switch {
	case c.Verdict == stress.VerdictBetter && c.After.Failures > 0:
		t.field("    ", "but", "it still fails")
	case c.Verdict != stress.VerdictCantTell || len(c.Doubts) > 0:
	case c.MoreBefore+c.MoreAfter > 0:
		t.field("    ", "next", fmt.Sprintf("at these rates it takes about %d more runs before and %d more after (%d and %d in all) for an 80%% chance of a verdict",
			c.MoreBefore, c.MoreAfter, c.Before.Runs+c.MoreBefore, c.After.Runs+c.MoreAfter))
	case c.Before.Failures+c.After.Failures == 0:
		t.field("    ", "next", "neither failed, so no number of runs at these rates would tell; first make it fail, with more runs or with --load")
	default:
		t.field("    ", "next", "the rates are so alike that no practical number of runs would tell them apart")
	}
	for _, doubt := range c.Doubts {
		t.field("    ", "but", doubt)
	}
	for _, warning := range c.Warnings {
		t.field("    ", "warning", warning)
	}
}

func pValue(p float64) string { return strings.Replace(fmt.Sprintf("%.2g", p), "e-0", "e-", 1) }
