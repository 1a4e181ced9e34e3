package report

import (
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/shell"
)

// nextStep is the command that most users want after a report, with what it does. Both may be empty.
func nextStep(r *result.Report) (command, purpose string) {
	isPatchable := func(f result.Finding) bool { return f.Diagnosis != nil && f.Diagnosis.Patchable() }
	switch {
	case slices.ContainsFunc(r.Findings, isPatchable):
		return shell.Command("flakekit", "fix", r.Dir), "patch the tests, and prove each patch"
	case len(r.Findings) > 0:
		return replayCommand(r, r.Findings[0]), "see it fail; after your fix, it says SURVIVED"
	case !isChase(r) && slices.ContainsFunc(r.Gaps, func(gap string) bool { return strings.Contains(gap, "--resume") }):
		return shell.Command("flakekit", "hunt", "--resume", r.Dir), "go on where it stopped"
	case isChase(r):
		return shell.Command("flakekit", "hunt", "./..."), "look for any flake; or chase again with a longer --max-delay"
	case r.Hunt == nil && r.Campaign.Exec == "" && slices.ContainsFunc(r.Groups, isChaseable):
		words := []string{"flakekit", "chase"}
		if r.Campaign.Tags != "" {
			words = append(words, "--tags", r.Campaign.Tags)
		}
		if r.Campaign.Controllers != "" {
			words = append(words, "--controllers", r.Campaign.Controllers)
		}
		for _, assignment := range r.Campaign.Env {
			words = append(words, "--env", assignment)
		}
		return shell.Command(append(words, r.Dir)...), "find the cause"
	}
	return "", ""
}

func isChaseable(g result.Group) bool { return len(g.Tests) > 0 && g.Failures < g.Runs }

// nextLine is the next step as a line for a shell.
func nextLine(r *result.Report) string {
	command, purpose := nextStep(r)
	if command == "" {
		return ""
	}
	return command + "   # " + purpose
}
