package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/replay"
	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/internal/result"
)

func newReplay() *cobra.Command {
	var again replay.Replay
	cmd := &cobra.Command{
		Use:   "replay [flags] DIR FINDING-ID",
		Short: "Make one finding of a hunt happen again",
		Long: `Rebuilds the finding's package and runs it with the flags and seed of the hunt,
showing the suite's own output. If you have edited the code, it first finds the
write again.

It exits 1 if the failure is reproduced, 0 only if the fault really happened and
the test passed, and 3 if it can't tell.`,
		Example: "  flakekit replay .flakekit/latest c1",
		Args:    operands(2, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if again.Report, err = journal.Open(args[0]); err != nil {
				return err
			}
			if again.Finding, err = findingOf(again.Report, args[1]); err != nil {
				return err
			}
			ctx, release, err := guarded(cmd.Context())
			if err != nil {
				return err
			}
			defer release()
			output := report.NewPlainWriter(cmd.OutOrStdout())
			again.Output, again.Log = output, newProgress(cmd.ErrOrStderr())
			reading, err := again.Run(ctx)
			output.Flush()
			if err != nil {
				return err
			}
			verdict := map[fault.Result]string{fault.Reproduced: "REPRODUCED", fault.Survived: "SURVIVED", fault.Unknown: "INCONCLUSIVE"}[reading.Result]
			fmt.Fprintf(cmd.OutOrStdout(), "\n%s  %s\n", verdict, report.Plain(reading.Why))
			return map[fault.Result]error{fault.Reproduced: exitFailed, fault.Unknown: exitInconclusive}[reading.Result]
		},
	}
	cmd.Flags().StringVarP(&again.Dir, "dir", "C", "", "the tested module's `folder` (default: this one, or else the hunt's)")
	registerFreshServers(cmd, &again.FreshServers)
	registerControllers(cmd, &again.Controllers, " (default: the hunt's)")
	cmd.Flags().BoolVar(&again.UseCluster, "use-cluster", false, "let tests reach the cluster of your KUBECONFIG")
	return cmd
}

func findingOf(r *result.Report, id string) (result.Finding, error) {
	if r.Hunt == nil {
		return result.Finding{}, errors.New(r.Dir + " is not the report of a hunt; each failure in it has a rerun command of its own")
	}
	var ids []string
	all := slices.Concat(r.Findings, r.Accepted)
	for _, f := range all {
		ids = append(ids, f.ID)
	}
	if i := slices.Index(ids, strings.ToLower(id)); i >= 0 {
		return all[i], nil
	}
	return result.Finding{}, fmt.Errorf("%s has no finding %q; its findings are %v", r.Dir, id, ids)
}
