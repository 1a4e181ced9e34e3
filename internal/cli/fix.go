package cli

import (
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/fix"
	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/stress"
)

func newFix() *cobra.Command {
	var job fix.Job
	cmd := &cobra.Command{
		Use:   "fix [flags] DIR [FINDING-ID...]",
		Short: "Patch the tests behind a report's findings, and prove each patch",
		Long: `Edits the tests for the findings of a hunt or a chase. A write that loses a race gets
a retry that reads again, and a check that comes too early becomes a wait. A patch
adds no module, and is written only once it builds, its test passes, and the
finding's replay no longer fails.

It exits 0 if every finding was fixed, and 3 if some were left; it says why.`,
		Example: `  flakekit fix .flakekit/latest
  flakekit fix --diff .flakekit/latest c1`,
		Args: operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			job.Report, err = stress.Open(args[0])
			if err == nil {
				job.Findings, err = findingsOf(job.Report, args[1:])
			}
			if err != nil {
				return err
			}
			ctx, release, err := guarded(cmd.Context())
			if err != nil {
				return err
			}
			defer release()
			// With --diff, stdout is a patch and nothing else.
			results, fixed, left := cmd.OutOrStdout(), "FIXED", 0
			if job.Dry {
				results, fixed = cmd.ErrOrStderr(), "PLANNED"
			}
			job.Log = newProgress(cmd.ErrOrStderr())
			job.Done = func(r fix.Result) {
				verdict := fixed
				if !r.Fixed {
					verdict = "LEFT"
					left++
				}
				fmt.Fprintln(results, report.Plain(fmt.Sprintf("%-7s %s %s: %s", verdict, r.ID, r.Site, r.Why)))
			}
			diff, err := job.Run(ctx)
			if !job.Dry && diff != "" {
				diff = "\n" + diff
			}
			fmt.Fprint(cmd.OutOrStdout(), diff)
			if len(job.Findings) == 0 {
				fmt.Fprintln(results, "the report has no finding, so there is nothing to fix")
			}
			if err == nil && left > 0 {
				return exitInconclusive
			}
			return err
		},
	}
	f := cmd.Flags()
	f.BoolVar(&job.Dry, "diff", false, "print the patches, unproven, and change nothing")
	f.StringVarP(&job.Dir, "dir", "C", "", "the tested module's `folder` (default: this one, or else the hunt's)")
	f.BoolVar(&job.UseCluster, "use-cluster", false, "let tests reach the cluster of your KUBECONFIG")
	return cmd
}

// findingsOf returns those with the IDs or, with none, all.
func findingsOf(r *stress.Report, ids []string) (findings []stress.Finding, err error) {
	if len(ids) == 0 && r.Hunt == nil {
		return nil, fmt.Errorf("%s is the report of flakekit run, which has no findings: get some with flakekit chase %[1]s", r.Dir)
	} else if len(ids) == 0 {
		return r.Findings, nil
	}
	for _, id := range ids {
		f, err := findingOf(r, id)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(findings, func(other stress.Finding) bool { return other.ID == f.ID }) {
			findings = append(findings, f)
		}
	}
	return findings, nil
}
