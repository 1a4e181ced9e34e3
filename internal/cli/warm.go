package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/internal/run/proc"
	"github.com/flakekit/flakekit/internal/run/warm"
)

func newExec() *cobra.Command {
	var controllers string
	cmd := &cobra.Command{
		Use:   "exec [--controllers LIST] -- COMMAND...",
		Short: "Run a command whose envtest suites start at once",
		Long: fmt.Sprintf(`Runs a command, and lends each envtest suite in it a kube-apiserver and an etcd
that are already running and hold nothing. The suite needs no change, and keeps
the version that KUBEBUILDER_ASSETS gives it.

The servers stay for the next command, until they have been idle for %.0f minutes.
The exit status is the command's.`, warm.IdleTimeout.Minutes()),
		Example: `  flakekit exec -- go test ./...
  flakekit exec -- make test
  go test -exec 'flakekit exec --' ./controllers`,
		Args: operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error { return runExec(cmd, args, controllers) },
	}
	cmd.Flags().SetInterspersed(false)
	registerControllers(cmd, &controllers, "")
	return cmd
}

func runExec(cmd *cobra.Command, args []string, controllers string) error {
	if _, err := exec.LookPath(args[0]); err != nil {
		return fmt.Errorf("%w\nGive the command as separate words, as in flakekit exec -- go test ./...", err)
	}
	child := exec.Command(args[0], args[1:]...)
	self, err := os.Executable()
	if err := errors.Join(err, proc.Supported()); err != nil {
		return err
	}
	keeper, err := warm.UsersKeeper()
	if err != nil {
		return err
	}
	release, err := keeper.Hold(cmd.Context(), []string{self, keepCommand})
	if err != nil {
		return err
	}
	defer release()
	env, run := warm.Env(keeper.Dir, controllers, os.Getenv)
	// KUBEBUILDER_ASSETS itself stays unset, or a Makefile that has a default for it would lose its version.
	if os.Getenv(assets.EnvDir) == "" {
		if set, err := assets.FindInstalled(cmd.Context(), "."); err == nil {
			env = append(env, assets.EnvFallback+"="+set.Dir)
		}
	}
	if controllers != "" {
		if err := installManager(cmd); err != nil {
			return err
		}
	}
	child.Env = append(os.Environ(), env...)
	status, err := runInForeground(child)
	if err != nil {
		return err
	}
	if account, err := keeper.Settle(context.WithoutCancel(cmd.Context()), run); err == nil {
		tellOfLeases(cmd.ErrOrStderr(), account, controllers)
	}
	if status != 0 {
		return status
	}
	return nil
}

// installManager does now what a stand-in might not finish within envtest's time for a start.
func installManager(cmd *cobra.Command) error {
	set, err := assets.FindInstalled(cmd.Context(), ".")
	if err != nil {
		return nil // The command may bring its own servers.
	}
	_, err = assets.FindManager(cmd.Context(), set.Version, cmd.ErrOrStderr())
	return err
}

// runInForeground gives a command this process's terminal and signals, and returns its status as a shell would.
func runInForeground(child *exec.Cmd) (exitCode, error) {
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return 0, err
	}
	ended := make(chan error)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case s := <-signals:
			// A terminal has sent its keys' signals to the command too, and Ginkgo takes a second for "skip the clean-up".
			if s == syscall.SIGTERM || !proc.InForeground() {
				_ = child.Process.Signal(s)
			}
		case <-ended:
			const bySignal = 128
			if status, _ := child.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
				return exitCode(bySignal + int(status.Signal())), nil
			}
			return exitCode(child.ProcessState.ExitCode()), nil
		}
	}
}

func tellOfLeases(w io.Writer, account warm.Account, controllers string) {
	for _, reason := range account.Reasons {
		fmt.Fprintln(w, report.Plain("flakekit: a suite gets new servers, since "+reason))
	}
	if account.Trouble != "" {
		fmt.Fprintln(w, report.Plain("flakekit: a suite's servers could not be started, or have ended: "+account.Trouble))
	} else if account.Leases == 0 && len(account.Reasons) == 0 {
		fmt.Fprintln(w, "flakekit: the command leased no server. It started no envtest, as when go test has a cached result, or it chose the programs itself, as with DownloadBinaryAssets")
		if controllers != "" {
			fmt.Fprintln(w, "flakekit: so no controllers were started. A suite that chooses its programs gets them from flakekit run, or from testenv.StartControllers")
		}
	}
}

func newServers() *cobra.Command {
	return &cobra.Command{
		Use:       "servers [stop]",
		Short:     "List the servers that exec keeps warm, or end them",
		Args:      operands(0, 1),
		ValidArgs: []string{"stop"},
		RunE: func(cmd *cobra.Command, args []string) error {
			keeper, err := warm.UsersKeeper()
			if err != nil {
				return err
			}
			if len(args) == 0 {
				servers, err := keeper.List(cmd.Context())
				if err != nil {
					return err
				}
				return listServers(cmd.OutOrStdout(), servers)
			}
			if !strings.EqualFold(args[0], "stop") {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			stopped, err := keeper.Stop(cmd.Context())
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "pairs of servers stopped:", len(stopped))
			}
			return err
		},
	}
}

func listServers(w io.Writer, servers []warm.Server) error {
	if len(servers) == 0 {
		fmt.Fprintln(w, "no servers are kept warm")
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PID\tMEMORY\tLEASES\tSTATE\tPROGRAM")
	for _, s := range servers {
		state := "idle for " + time.Since(s.Idle).Round(time.Second).String()
		if s.Tenant != "" {
			state = "leased to " + s.Tenant
		}
		fmt.Fprintln(table, report.Plain(fmt.Sprintf("%d\t%d MB\t%d\t%s\t%s", s.PID, s.Memory>>20, s.Leases, state, s.Program)))
	}
	return table.Flush()
}

const keepCommand = "__keep"

func newKeep() *cobra.Command {
	return &cobra.Command{
		Use:    keepCommand,
		Hidden: true,
		Args:   operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			keeper, err := warm.UsersKeeper()
			if err != nil {
				return err
			}
			ctx, release, err := guarded(cmd.Context())
			if err != nil {
				return err
			}
			defer release()
			return keeper.Serve(ctx, warm.Options{Self: warm.ProgramOf(ctx), Family: proc.FamilyOf(ctx)})
		},
	}
}
