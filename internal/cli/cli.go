// Package cli holds flakekit's commands and flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/internal/run/proc"
	"github.com/flakekit/flakekit/internal/run/sandbox"
	"github.com/flakekit/flakekit/internal/run/warm"
)

// exitCode is an outcome that has been reported already.
type exitCode int

const (
	exitFailed       exitCode = 1
	exitError        exitCode = 2
	exitInconclusive exitCode = 3
	exitInterrupted  exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs the command in os.Args and returns its exit status.
func Main() int {
	warm.StandIn()
	warm.Unwrap()
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()

	setStaleAside := guardAgainstStale(os.Args[1:])
	root, stdout := newRoot(), &checkedOutput{file: os.Stdout}
	root.SetOut(stdout)
	args, err := respell(root, os.Args[1:])
	if err == nil {
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	var code exitCode
	switch {
	case stdout.err != nil && !errors.Is(stdout.err, syscall.EPIPE):
		fmt.Fprintln(os.Stderr, "flakekit: the output is incomplete:", stdout.err)
		return int(exitError)
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "flakekit: interrupted")
		return int(exitInterrupted)
	}
	setStaleAside()
	fmt.Fprintln(os.Stderr, report.Plain("flakekit: "+err.Error()))
	return int(exitError)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "flakekit",
		Short: "Reproduce, explain and fix flaky tests of Kubernetes operators",
		Long: `flakekit reproduces, explains and fixes flaky tests of Kubernetes operators: those
with envtest, with a fake client, and in plain Go. Run it in the operator's Go module:

  flakekit chase build-log.txt     a test failed in CI: make it fail here, and say why
  flakekit hunt ./...              find flaky tests before they fail
  flakekit fix .flakekit/latest    patch what either has found, and prove the patch

Results go to stdout and progress to stderr. The exit status is:
    0  the job was done in full, and nothing failed or was found
    1  tests failed, or something was found
    2  flakekit could not do the job: usage, build, set-up, or no test ran
    3  inconclusive
  130  interrupted`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if !takesTestFlags(cmd) {
			return fmt.Errorf("%w\nSee %s --help", err, cmd.CommandPath())
		}
		return fmt.Errorf("%w\nSee %s --help. Flags for the test binary go after --", err, cmd.CommandPath())
	})
	root.Flags().Bool("version", false, "print flakekit's version") // Without cobra's -v, which reads as verbose.
	cobra.EnableCommandSorting = false                              // They are in the order of use.
	root.AddCommand(newChase(), newHunt(), newFix(), newReplay(), newExplain(), newVet(), newBaseline(), newRun(), newCompare(), newMerge(), newReport(), newExec(), newServers(), newAssets(), newVersion(), newReap(), newKeep())
	for _, cmd := range root.Commands() {
		cmd.DisableFlagsInUseLine = true // It would put them after the operands.
	}
	return root
}

// operands checks the number of arguments, and shows the usage if it is wrong.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func isTerminal(w io.Writer) bool {
	file := fileOf(w)
	return file != nil && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func terminal(cmd *cobra.Command) report.Terminal {
	w := cmd.OutOrStdout()
	return report.Terminal{W: w, Colour: isTerminal(w) && os.Getenv("NO_COLOR") == ""}
}

const reapCommand = "__reap"

// guarded returns a context whose processes end even if this one is killed.
func guarded(ctx context.Context) (context.Context, func(), error) {
	self, err := os.Executable()
	if err == nil {
		err = proc.Supported()
	}
	if err != nil {
		return nil, nil, err
	}
	family := proc.NewFamily()
	release, err := family.Guard([]string{self, reapCommand})
	return warm.WithProgram(proc.WithFamily(ctx, family), self), release, err
}

func newReap() *cobra.Command {
	return &cobra.Command{
		Use:    reapCommand + " MARK",
		Hidden: true,
		Args:   operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			folders, err := proc.Reap(args[0], cmd.InOrStdin())
			for _, folder := range folders {
				err = errors.Join(err, sandbox.Remove(folder))
			}
			return err
		},
	}
}
