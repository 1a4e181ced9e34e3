package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/fix"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/internal/result"
)

func newFix() *cobra.Command {
	var job fix.Job
	var vetted bool
	var campaign result.Campaign
	cmd := &cobra.Command{
		Use:   "fix [flags] DIR [FINDING-ID...] | --vet [flags] PACKAGES",
		Short: "Patch the tests behind a report's findings, and prove each patch",
		Long: `Edits the tests for the findings of a hunt or a chase or, with --vet, for what
flakekit vet reports. A write that loses a race gets a retry that reads again, or
becomes a merge patch. A check that comes too early becomes a wait, and an action
that comes too early gets a wait before it.

A patch adds no module, and is written only once runs have shown that the test's
writes store what they did before, that the tests around it pass, and that the
finding's replay no longer fails.

It exits 0 if everything was fixed, and 3 if something was left; it says why.`,
		Example: `  flakekit fix .flakekit/latest
  flakekit fix --diff .flakekit/latest c1
  flakekit fix --vet ./controllers/...`,
		Args: operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			if vetted {
				campaign.Packages = args
				return runFix(cmd, job, "vet reports nothing", func(ctx context.Context, job fix.Job) (string, error) { return job.Reports(ctx, campaign) })
			}
			if cmd.Flags().Changed("tags") || cmd.Flags().Changed("env") {
				return errors.New("--tags and --env go with --vet: a report has its own")
			}
			r, err := journal.Open(args[0])
			if err != nil {
				return fmt.Errorf("%w\nTo patch what vet reports in packages, add --vet", err)
			}
			findings, err := findingsOf(r, args[1:])
			if err != nil {
				return err
			}
			return runFix(cmd, job, "the report has no finding", func(ctx context.Context, job fix.Job) (string, error) {
				job.Done = notingProofs(r, job.Done, cmd.ErrOrStderr())
				return job.Findings(ctx, r, findings)
			})
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.BoolVar(&job.Dry, "diff", false, "prove and print the patches, and change nothing")
	f.StringVarP(&job.Dir, "dir", "C", "", "the tested module's `folder` (default: this one, or else the hunt's)")
	f.BoolVar(&job.UseCluster, "use-cluster", false, "let tests reach the cluster of your KUBECONFIG")
	registerFreshServers(cmd, &job.FreshServers)
	registerControllers(cmd, &job.Controllers, " (default: the hunt's)")
	f.BoolVar(&vetted, "vet", false, "patch what flakekit vet reports in some packages")
	f.StringVar(&campaign.Tags, "tags", "", "with --vet: build `tags`, separated by commas")
	f.StringArrayVar(&campaign.Env, "env", nil, "with --vet: set `NAME=VALUE` for the tests")
	return cmd
}

// notingProofs has a report say of a cause which the trace alone had shown that a patch for it holds.
func notingProofs(r *result.Report, done func(fix.Result), log io.Writer) func(fix.Result) {
	return func(fixed fix.Result) {
		done(fixed)
		for _, f := range r.Findings {
			if !fixed.Fixed || f.ID != fixed.ID || f.Diagnosis == nil || f.Diagnosis.Proof != result.ProofTrace {
				continue
			}
			f.Diagnosis.Proof = result.ProofPatch
			if err := journal.WriteReport(r); err != nil {
				fmt.Fprintln(log, "the report couldn't be told of that patch:", err)
			}
		}
	}
}

// runFix prints each result as it comes, and then the changes. none says why there was nothing to do, if so.
func runFix(cmd *cobra.Command, job fix.Job, none string, run func(context.Context, fix.Job) (diff string, err error)) error {
	ctx, release, err := guarded(cmd.Context())
	if err != nil {
		return err
	}
	defer release()
	// With --diff, stdout is a patch and nothing else.
	out, fixed := cmd.OutOrStdout(), "FIXED"
	if job.Dry {
		out, fixed = cmd.ErrOrStderr(), "PLANNED"
	}
	var results []fix.Result
	job.Log = newProgress(cmd.ErrOrStderr())
	job.Done = func(r fix.Result) {
		results = append(results, r)
		verdict := fixed
		if !r.Fixed {
			verdict = "LEFT"
		}
		fmt.Fprintln(out, report.Plain(fmt.Sprintf("%-7s %s %s: %s", verdict, r.ID, r.Site, r.Why)))
	}
	diff, err := run(ctx, job)
	if !job.Dry && diff != "" {
		diff = "\n" + diff
	}
	fmt.Fprint(cmd.OutOrStdout(), diff)
	switch {
	case err != nil:
		return err
	case results == nil:
		fmt.Fprintln(out, none+", so there is nothing to fix")
	case slices.ContainsFunc(results, func(r fix.Result) bool { return !r.Fixed }):
		return exitInconclusive
	}
	return nil
}

// findingsOf returns those with the IDs or, with none, all.
func findingsOf(r *result.Report, ids []string) (findings []result.Finding, err error) {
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
		if !slices.ContainsFunc(findings, func(other result.Finding) bool { return other.ID == f.ID }) {
			findings = append(findings, f)
		}
	}
	return findings, nil
}
