package repeat

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/pace"
	"github.com/flakekit/flakekit/internal/run/sandbox"
)

const (
	defaultRuns = 100
	// DefaultTimeout bounds one run of one package.
	DefaultTimeout = 30 * time.Minute
)

// Config is a campaign and the way to carry it out here. The zero value repeats
// the current folder's package 100 times.
type Config struct {
	result.Campaign

	// Dir is where patterns are resolved and Exec runs. The default is the
	// current folder.
	Dir string
	// Out is the report folder. The default is a new one below Dir/.flakekit.
	Out string
	// Shard, counted from 0, is the part of Shards to run. 0 Shards is the whole.
	Shard, Shards int

	// Parallel is the number of test processes at a time. With 0 it follows the
	// CPU and memory that they are seen to use.
	Parallel int
	// Timeout bounds one run of one package. The default is 30 minutes.
	Timeout time.Duration
	// Duration and MaxFailures, if not 0, end the starting of new runs. Those
	// under way finish, since dropping them would favour quick ones.
	Duration    time.Duration
	MaxFailures int
	// KeepLogs keeps every run's folder. By default only some failed ones stay.
	KeepLogs bool

	// Log gets a line for each step and each notable event. It may be nil.
	Log io.Writer
	// Output gets the tests' own output, a line for each Write, from several goroutines. Unless
	// Parallel is 1, each line begins with its run's name. It may be nil.
	Output io.Writer
	// Progress is called several times a second, by one goroutine. It may be nil.
	Progress func(Progress)
}

// Progress is the state of a campaign under way.
type Progress struct {
	// Done and Failed count whole runs. Planned is 0 if only time limits them.
	Done, Failed, Planned int
	// Running is the number of test processes under way.
	Running int
	// Left is an estimate, and 0 until there is one.
	Elapsed, Left time.Duration
}

// Launcher returns one for the campaign's runs, which must be closed. parts are as for instrument.Build.
func Launcher(ctx context.Context, c Config, parts ...fs.FS) (*launch.Launcher, error) {
	return launch.New(ctx, launch.Options{
		Options: BuildOptions(c), Env: c.Env, UseCluster: c.UseCluster, FreshServers: c.FreshServers, Controllers: c.Controllers,
		Procs: c.Procs, CPUs: c.CPUs, Parallel: c.Parallel, Log: c.Log, Output: c.Output, Parts: parts,
	})
}

// BuildOptions returns those of the campaign's packages.
func BuildOptions(c Config) gotest.Options {
	return gotest.Options{Dir: c.Dir, Tags: c.Tags, Race: c.Race}
}

// complete fills in defaults, and refuses what makes no sense.
func (c Config) complete() (Config, error) {
	for _, limit := range []struct {
		name       string
		value, max int
	}{
		{"the number of runs", c.Runs, result.MaxRuns}, {"the number of runs at a time", c.Parallel, pace.Max},
		{"the number of shards", c.Shards, result.MaxShards}, {"the number of failures to stop at", c.MaxFailures, result.MaxRuns},
		{"the number of Ginkgo processes", c.Procs, pace.Max}, {"the number of CPUs", c.CPUs, 4096}, {"the load", c.Load, pace.Max},
	} {
		if limit.value < 0 || limit.value > limit.max {
			return c, fmt.Errorf("%s is %d: it must be from 0 to %d", limit.name, limit.value, limit.max)
		}
	}
	if c.Runs == 0 && c.Duration == 0 {
		c.Runs = defaultRuns
	}
	c.Shards = max(c.Shards, 1)
	switch {
	case c.Timeout < 0 || c.Duration < 0:
		return c, errors.New("a timeout or duration can't be negative")
	case c.Shard < 0 || c.Shard >= c.Shards:
		return c, fmt.Errorf("there is no shard %d of %d: they count from 0, so the last is %d/%[2]d", c.Shard, c.Shards, c.Shards-1)
	case c.Runs > 0 && c.Runs < c.Shards:
		return c, fmt.Errorf("%d runs can't fill %d shards: the number of runs is the total over all shards", c.Runs, c.Shards)
	case c.Exec != "" && (len(c.Packages)+len(c.Args) > 0 || c.Race || c.Tags != "" || c.Shuffle || c.Procs > 0):
		return c, errors.New("flakekit doesn't build what --exec runs: put packages, filters, --race, --tags, --shuffle and --procs into the command itself")
	}
	if c.Exec == "" && len(c.Packages) == 0 {
		c.Packages = []string{"."}
	}
	if c.Timeout == 0 {
		c.Timeout = DefaultTimeout
	}
	if c.Log == nil {
		c.Log = io.Discard
	}
	// The testing package would draw a seed that we could not record.
	c.Args = slices.DeleteFunc(slices.Clone(c.Args), func(arg string) bool {
		shuffles := strings.TrimLeft(arg, "-") == "test.shuffle=on"
		c.Shuffle = c.Shuffle || shuffles
		return shuffles
	})
	return c, errors.Join(c.checkInject(), sandbox.CheckEnv(c.Env, c.UseCluster))
}

// command returns the flags of flakekit run that change how a run goes.
func (c Config) command() []string {
	var words []string
	add := func(when bool, more ...string) {
		if when {
			words = append(words, more...)
		}
	}
	add(c.Dir != "", "-C", c.Dir)
	add(c.Parallel > 0, "-p", strconv.Itoa(c.Parallel))
	add(c.Timeout != DefaultTimeout, "--timeout", c.Timeout.String())
	add(c.Tags != "", "--tags", strings.TrimSpace(c.Tags))
	add(c.Race, "--race")
	add(c.Shuffle, "--shuffle")
	add(c.Procs > 0, "--procs", strconv.Itoa(c.Procs))
	add(c.CPUs > 0, "--cpus", strconv.Itoa(c.CPUs))
	add(c.Load > 0, "--load", strconv.Itoa(c.Load))
	add(c.UseCluster, "--use-cluster")
	add(c.FreshServers, "--fresh-servers")
	add(c.Controllers != "", "--controllers", c.Controllers)
	for _, assignment := range c.Env {
		add(true, "--env", assignment)
	}
	for _, rule := range c.Inject {
		add(true, "--inject", rule)
	}
	add(c.Exec != "", "--exec", c.Exec)
	return words
}
