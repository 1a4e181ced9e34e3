package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/shell"
)

// details are the labelled lines below a finding's first.
func details(r *result.Report, f result.Finding) (lines [][2]string) {
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, [2]string{label, text})
		}
	}
	switch d := f.Diagnosis; {
	case d != nil:
		add("cause", string(d.Cause)+": "+d.Why)
		add("proof", proofOf(*d))
		if d.Blame != result.BlameUnknown {
			add("change", "the "+string(d.Blame)+", at "+d.At)
		}
	case f.Timing != nil:
		add("cause", f.Timing.Cause)
	}
	for _, caller := range f.Callers {
		add("from", caller)
	}
	switch {
	case f.Fault == conflict.Name:
		for _, rival := range f.Rivals {
			if f.Forced {
				add("rival", rival+" writes it too")
			} else {
				add("rival", rival+" wrote it between the test's read and write")
			}
		}
	case f.Diagnosis == nil && f.Timing != nil && f.Timing.OperatorBug != "":
		add("rival", f.Timing.OperatorBug+": this may be an operator bug")
	default:
		add("rival", strings.Join(f.Rivals, ", "))
	}
	fails := fmt.Sprintf("%s (%s)", cmp.Or(f.Test, "the suite"), counts(f))
	if f.Location != f.Site && f.Location != "" {
		fails += ", at " + f.Location
	}
	add("fails", fails)
	add("error", errorOf(f))
	add("always", f.Amplified)
	if f.Timing != nil {
		add("passes", f.Timing.Cure)
	}
	add("servers", map[result.NewServers]string{
		result.NewServersPass:    "it failed only on warm servers, and passed on new ones: check it with replay --fresh-servers",
		result.NewServersUntried: "it failed on warm servers, and wasn't seen on new ones: check it with replay --fresh-servers",
	}[f.NewServers])
	add("fix", f.Fix)
	if f.Diagnosis != nil && f.Diagnosis.Patchable() {
		add("patch", shell.Command("flakekit", "fix", r.Dir, f.ID))
	}
	add("replay", replayCommand(r, f))
	add("more", causeCommand(f))
	if r.Hunt != nil && r.Hunt.Baseline != "" {
		add("key", f.Key)
	}
	return lines
}

func proofOf(d result.Diagnosis) string {
	return map[result.Proof]string{
		result.ProofIntervention: d.Evidence, result.ProofPatch: "a patch for it was shown to hold", result.ProofTrace: "the trace shows it",
	}[d.Proof]
}

// longestError keeps a matcher's dump of an object out of a finding. The log has all of it.
const longestError = 300

// errorOf quotes the failure: the server's own words if it refused a write, and otherwise the start of the message.
func errorOf(f result.Finding) string {
	if f.Diagnosis != nil && f.Diagnosis.Error != "" {
		return f.Diagnosis.Error
	}
	words := []rune(strings.Join(strings.Fields(f.Message), " "))
	if len(words) > longestError {
		return string(words[:longestError]) + "…"
	}
	return string(words)
}

func causeCommand(f result.Finding) string {
	if f.Diagnosis == nil {
		return ""
	}
	return shell.Command("flakekit", "explain", string(f.Diagnosis.Cause))
}

// counts says how often a finding's test failed with its fault, and without.
func counts(f result.Finding) string {
	with := fmt.Sprintf("%d of %d ", f.Failures, f.Trials)
	without := fmt.Sprintf(", %d of %d ", f.ControlFailures, f.Controls)
	switch t := f.Timing; {
	case t != nil:
		return with + fmt.Sprintf("with a delay of up to %d ms, %d of %d with no delay", t.Millis, t.ControlFailures, t.Controls)
	case f.Start != nil:
		return with + fmt.Sprintf("with a delay of up to %d ms", f.Start.Millis) + without + "with no delay"
	case f.Fault == result.NoFault:
		return with + "with no fault: " + result.Percent(f.Rate)
	case f.Forced:
		return with + "under a forced conflict"
	case about(f).Without == "":
		return with + about(f).With
	}
	return with + about(f).With + without + about(f).Without
}

// about also has words for the fault of a later release.
func about(f result.Finding) fault.About {
	if known := faults.Named(f.Fault); known != nil {
		return known.About()
	}
	return fault.About{Heading: "FINDING", With: "with its fault", Without: "without it"}
}

// isUnguarded reports whether nothing shows that a finding can happen by itself.
func isUnguarded(f result.Finding) bool {
	return f.Forced && (f.Diagnosis == nil || f.Diagnosis.Cause != result.CauseBrokenRetry || len(f.Rivals) == 0)
}

func findingLabel(f result.Finding) string {
	if isUnguarded(f) {
		return "UNGUARDED"
	}
	if f.Diagnosis != nil && f.Diagnosis.Cause == result.CauseDataRace {
		return "DATA RACE"
	}
	return about(f).Heading
}

// timelineRows returns a finding's timeline as lines of aligned columns.
func timelineRows(f result.Finding) []string {
	if len(f.Timeline) < 2 {
		return nil
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, s := range f.Timeline {
		who := "test"
		if s.Rival && f.Stall != nil {
			who = "rival"
		} else if s.Rival {
			who = "operator"
		}
		what := s.Action + " → " + s.Result
		if s.Passing != "" {
			what += "  [in a passing run it " + s.Passing + "]"
		}
		fmt.Fprintf(table, "%5.0f ms\t%s\t%s\t%s\n", s.Millis, who, cell(s.Site[strings.LastIndexByte(s.Site, '/')+1:]), cell(what))
	}
	_ = table.Flush()
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

func cell(text string) string { return strings.ReplaceAll(oneLine(text), "\t", " ") }

func findingText(r *result.Report, f result.Finding) string {
	text := f.Site + " " + f.Summary
	for _, line := range details(r, f) {
		text += "\n" + line[0] + ": " + line[1]
	}
	return strings.Join(append([]string{text}, timelineRows(f)...), "\n")
}
