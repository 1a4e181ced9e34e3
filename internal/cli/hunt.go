package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/hunt"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// Outside these, a delay is lost in the noise, or fails any test.
const shortestDelay, longestDelay = 10 * time.Millisecond, 10 * time.Second

func newHunt() *cobra.Command {
	var flags suiteFlags
	var c hunt.Config
	var resume string
	cmd := &cobra.Command{
		Use:   "hunt [flags] PACKAGES [-- TEST BINARY FLAGS]",
		Short: "Find flaky tests in any Go package, and the lines to change",
		Long: `Builds the tests with flakekit's fault engine inside, with no change to your code,
go.mod or module cache, and makes rare failures happen:

` + faultsHelp() + `
A failure is a finding once it has repeated, and has been narrowed to its lines.
Each finding says why it fails, whose fault that is, and which line to change.
A comment "//flakekit:ignore REASON" on the line, or above it, accepts one.`,
		Example: `  flakekit hunt ./controllers/...
  flakekit hunt --since origin/main --baseline flakekit-baseline.txt ./...
  flakekit hunt --faults watch-lag --max-delay 1s --budget 30m ./controllers`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if c.Faults, err = knownFaults(c.Faults); err != nil {
				return err
			}
			if err := checkLimits(cmd, c); err != nil {
				return err
			}
			if c.Strict && !slices.Contains(c.Faults, conflict.Name) {
				return errors.New("--strict is about conflicts: add conflict to --faults")
			}
			config, err := flags.config(cmd, args)
			if err != nil {
				return err
			}
			for _, name := range []string{"since", "baseline", "resume"} {
				if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
					return fmt.Errorf("--%s is empty: is a variable unset?", name)
				}
			}
			if resume != "" {
				c.Config = config
				c, err = resumed(cmd, c, outdir.Pin(resume))
				config = c.Config
			}
			if err != nil {
				return err
			}
			return campaign(cmd, config, 0, func(ctx context.Context, config repeat.Config, p *progress) (*result.Report, error) {
				c.Config, c.Trials = config, p.updateHunt
				return hunt.Run(ctx, c)
			})
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringSliceVar(&c.Faults, "faults", faults.Names(faults.Usual()), "the `faults` to hunt with")
	f.DurationVar(&c.MaxDelay, "max-delay", hunt.DefaultDelay, "the longest delay that a finding may need")
	f.DurationVar(&c.Budget, "budget", 0, "limit for the whole hunt, compiling aside (default 10m or 8 plain runs, whichever is more)")
	f.BoolVar(&c.Strict, "strict", false, "report every write that can't cope with a conflict, even with no rival")
	f.StringVar(&c.Since, "since", "", "hunt only what has changed since this git `ref`")
	f.StringVar(&c.Baseline, "baseline", "", "accept the findings in this `file`; see flakekit baseline")
	f.Var(shardFlag{&flags.Shard, &flags.Shards}, "shard", "do only part I of N, counting from 0; see flakekit merge")
	f.StringVar(&resume, "resume", "", "go on with the hunt in this `folder`, which was cut short")
	flags.register(cmd, "one is drawn for all")
	_ = cmd.RegisterFlagCompletionFunc("faults", cobra.FixedCompletions(faults.Names(faults.All()), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// resumed returns the hunt in a folder. It may be typed again in full, but not with other settings.
func resumed(cmd *cobra.Command, typed hunt.Config, dir string) (hunt.Config, error) {
	c, err := typed.Resume(dir)
	if err != nil {
		return c, err
	}
	for name, same := range map[string]bool{
		"faults": slices.Equal(typed.Faults, c.Faults), "max-delay": typed.MaxDelay == c.MaxDelay, "strict": typed.Strict == c.Strict,
		"shard": typed.Shard == c.Shard && typed.Shards == c.Shards, "tags": typed.Tags == c.Tags, "race": typed.Race == c.Race,
		"seed": typed.Seed == c.Seed, "env": slices.Equal(typed.Env, c.Env), "shuffle": typed.Shuffle == c.Shuffle,
		"since": c.Since != "", "out": filepath.Clean(typed.Out) == filepath.Clean(dir),
	} {
		if cmd.Flags().Changed(name) && !same {
			return c, fmt.Errorf("the hunt in %s began with another --%s: leave that out, or start a new hunt", dir, name)
		}
	}
	if len(typed.Packages) > 0 && !slices.Equal(typed.Packages, c.Packages) || typed.Args != nil && !slices.Equal(typed.Args, c.Args) {
		return c, fmt.Errorf("the hunt in %s is of other packages or tests: leave them out, or start a new hunt", dir)
	}
	return c, nil
}

func checkLimits(cmd *cobra.Command, c hunt.Config) error {
	switch {
	case c.MaxDelay < shortestDelay || c.MaxDelay > longestDelay:
		return fmt.Errorf("--max-delay is %v: it must be from %v to %v", c.MaxDelay, shortestDelay, longestDelay)
	case c.Budget <= 0 && cmd.Flags().Changed("budget"):
		return errors.New("--budget must be above zero; leave it out for the default")
	}
	return nil
}

// knownFaults takes names as people type them.
func knownFaults(typed []string) (names []string, err error) {
	for _, text := range typed {
		switch name := strings.ToLower(strings.TrimSpace(text)); {
		case name == "" || slices.Contains(names, name):
		case slices.Contains(faults.Names(faults.All()), name):
			names = append(names, name)
		default:
			return nil, fmt.Errorf("--faults: a hunt has no fault %q; use %s. flakekit run --inject has more", text, strings.Join(faults.Names(faults.All()), ", "))
		}
	}
	if len(names) == 0 {
		return nil, errors.New("--faults names none; leave it out for the default")
	}
	return names, nil
}

// faultsHelp has a line for each, the optional ones last.
func faultsHelp() string {
	var usual, optional string
	for _, f := range faults.All() {
		about := f.About()
		line := fmt.Sprintf("  %-16s %s", about.Name, about.Does)
		if about.Optional {
			optional += line + " (not tried by default)\n"
		} else {
			usual += line + "\n"
		}
	}
	return usual + optional
}
