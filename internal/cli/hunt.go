package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/hunt"
	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/stress"
)

func newHunt() *cobra.Command {
	var flags suiteFlags
	var faults []string
	var strict bool
	cmd := &cobra.Command{
		Use:   "hunt [flags] PACKAGES [-- TEST BINARY FLAGS]",
		Short: "Find the writes at which tests race with their controllers",
		Long: `Builds the tests with flakekit's fault engine inside, with no change to your code,
go.mod or module cache. It traces them, and asks of each line at which a test
writes an object that someone else writes too: does it cope with a conflict, and
can it really lose? A line that fails both, three times, is a finding.

A comment "//flakekit:ignore REASON" on the line, or above it, accepts a site.`,
		Example:               "  flakekit hunt ./controllers/...",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, fault := range faults {
				if !strings.EqualFold(strings.TrimSpace(fault), hunt.Conflict) {
					return fmt.Errorf("--faults %s: this flakekit can hunt only with %s; flakekit run --inject has more faults", fault, hunt.Conflict)
				}
			}
			config, err := flags.config(cmd, args)
			if err != nil {
				return err
			}
			return campaign(cmd, config, 0, func(ctx context.Context, config stress.Config) (*stress.Report, error) {
				return hunt.Run(ctx, hunt.Config{Config: config, Strict: strict})
			})
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&faults, "faults", []string{hunt.Conflict}, "the `faults` to hunt with")
	f.BoolVar(&strict, "strict", false, "report every write that can't cope with a conflict, even with no rival")
	flags.register(cmd)
	return cmd
}

func newReplay() *cobra.Command {
	var replay hunt.Replay
	cmd := &cobra.Command{
		Use:   "replay DIR FINDING-ID",
		Short: "Make one finding of a hunt happen again",
		Long: `Rebuilds the finding's package and runs it with the flags and seed of the hunt,
showing the suite's own output. If you have edited the code, it first finds the
write again.

It exits 1 if the failure is reproduced, 0 only if the write met a real conflict
and its test passed, and 3 if it can't tell.`,
		Example: "  flakekit replay .flakekit/latest c1",
		Args:    operands(2, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if replay.Report, err = stress.Open(args[0]); err != nil {
				return err
			}
			if replay.Finding, err = findingOf(replay.Report, args[1]); err != nil {
				return err
			}
			ctx, release, err := guarded(cmd.Context())
			if err != nil {
				return err
			}
			defer release()
			output := report.NewPlainWriter(cmd.OutOrStdout())
			replay.Output, replay.Log = output, newProgress(cmd.ErrOrStderr())
			result, why, err := replay.Run(ctx)
			if output.Flush(); err != nil {
				return err
			}
			verdict := map[hunt.Result]string{hunt.Reproduced: "REPRODUCED", hunt.Survived: "SURVIVED", hunt.Unknown: "INCONCLUSIVE"}[result]
			fmt.Fprintf(cmd.OutOrStdout(), "\n%s  %s\n", verdict, report.Plain(why))
			return map[hunt.Result]error{hunt.Reproduced: exitFailed, hunt.Unknown: exitInconclusive}[result]
		},
	}
	cmd.Flags().StringVarP(&replay.Dir, "dir", "C", "", "the tested module's `folder` (default: this one, or else the hunt's)")
	cmd.Flags().BoolVar(&replay.UseCluster, "use-cluster", false, "let tests reach the cluster of your KUBECONFIG")
	return cmd
}

func findingOf(r *stress.Report, id string) (stress.Finding, error) {
	if r.Hunt == nil {
		return stress.Finding{}, errors.New(r.Dir + " is not the report of a hunt; each failure in it has a rerun command of its own")
	}
	var ids []string
	for _, f := range r.Findings {
		ids = append(ids, f.ID)
	}
	if i := slices.Index(ids, strings.ToLower(id)); i >= 0 {
		return r.Findings[i], nil
	}
	return stress.Finding{}, fmt.Errorf("%s has no finding %q; its findings are %v", r.Dir, id, ids)
}
