// Package launch is the one launcher of test runs, for flakekit run, hunt and replay. It
// builds the suites, paces and isolates their runs, and makes a run again if a taken
// port or a slow control plane spoiled it.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/instrument"
	"github.com/flakekit/flakekit/internal/run/machine"
	"github.com/flakekit/flakekit/internal/run/pace"
	"github.com/flakekit/flakekit/internal/run/proc"
	"github.com/flakekit/flakekit/internal/run/sandbox"
	"github.com/flakekit/flakekit/internal/run/warm"
)

// Options hold for all of a launcher's runs. They are as in repeat.Config.
type Options struct {
	gotest.Options
	Env                      []string
	UseCluster, FreshServers bool
	Controllers              string
	Procs, CPUs, Parallel    int
	Log, Output              io.Writer
	// Parts are as for instrument.Build.
	Parts []fs.FS
}

// Launcher is used from one goroutine.
type Launcher struct {
	options   Options
	toolchain gotest.Toolchain
	box       *sandbox.Sandbox
	family    *proc.Family
	meter     *machine.Meter
	governor  *pace.Governor // nil until the first run
	servers   bool           // some suite starts a control plane
	provided  bool           // and flakekit has chosen its programs
	manager   string         // kube-controller-manager, if controllers were asked for
	suites    map[suiteKey]*Suite
	unwoven   map[string]bool
	// self is the program that can stand in for the servers, or "". pool is nil until a suite may lease.
	self string
	pool *warm.Pool

	running []*Attempt
	redo    []*Attempt // spoiled by trouble
	ticks   int
	busySum float64
}

type suiteKey struct {
	importPath      string
	probed, unwoven bool
	edits           string // those of its module, printed
}

// Suite is a package's test binary, or a command, and what its runs have shown of it.
type Suite struct {
	Name string
	// Package is nil for a command. Probed says that the fault engine is inside.
	Package *gotest.Package
	Probed  bool
	// Misfits are the hooks that could not be placed, and Notes tell of them.
	Misfits []instrument.Misfit
	Notes   []string
	// Longest is the time of its longest run that ended by itself.
	Longest time.Duration
	// Lost counts the runs that trouble spoiled at every attempt. A suite that loses
	// several before its first result is GivenUp.
	Lost    int
	GivenUp bool

	runner     gotest.Runner
	results    int
	sharing    sharing
	ports      []int        // that it has found taken
	written    map[int]bool // whether its source has the number of such a port
	portNoise  bool         // it complains of a taken port even when it passes
	toldOf     []string     // the reasons for which it gets new servers
	trustedLog bool         // a run was put down to such a complaint
}

// New returns a launcher, which must be closed.
func New(ctx context.Context, o Options) (*Launcher, error) {
	if err := proc.Supported(); err != nil {
		return nil, err
	}
	controllers, err := cluster.Parse(o.Controllers)
	if err != nil {
		return nil, err
	}
	o.Controllers = cluster.Join(controllers)
	family := proc.FamilyOf(ctx)
	box, err := sandbox.New(family, o.Env, o.UseCluster)
	if err != nil {
		return nil, err
	}
	// Without a go command, only --exec can work, and listing packages says so.
	toolchain, _ := gotest.ToolchainOf(ctx, o.Dir)
	if err := box.HideKubeconfig(toolchain); err != nil {
		return nil, errors.Join(fmt.Errorf("hiding ~/.kube/config from the tests: %w", err), box.Close())
	}
	return &Launcher{options: o, toolchain: toolchain, box: box, family: family, meter: machine.NewMeter(o.CPUs), suites: map[suiteKey]*Suite{}, unwoven: map[string]bool{}, self: warm.ProgramOf(ctx)}, nil
}

// Close ends the warm servers, and removes the binaries and whatever the runs left.
func (l *Launcher) Close() (err error) {
	if l.pool != nil {
		err = l.pool.Close()
	}
	return errors.Join(err, l.box.Close())
}

// Scratch returns a folder that Close removes.
func (l *Launcher) Scratch() string { return l.box.Work }

// Setenv adds a variable for all runs.
func (l *Launcher) Setenv(name, value string) { l.box.Set(name, value) }

// GoFlags returns the GOFLAGS that the suites are built and run with.
func (l *Launcher) GoFlags() string { return l.toolchain.GOFLAGS }

// CPUs returns how many processors the runs can use.
func (l *Launcher) CPUs() float64 { return l.meter.CPUs() }

// Busy returns the mean share of those that has been in use during runs.
func (l *Launcher) Busy() float64 { return l.busySum / float64(max(l.ticks, 1)) }

// Build compiles a package's tests, once, and finds the servers that they need.
func (l *Launcher) Build(ctx context.Context, p *gotest.Package, probed bool) (*Suite, error) {
	if l.unwoven[p.ImportPath] {
		p = p.WithoutPoints()
	}
	key := suiteKey{p.ImportPath, probed, p.Unwoven, fmt.Sprint(p.Module.Edits)}
	if s := l.suites[key]; s != nil {
		return s, nil
	}
	if err := l.provideServers(ctx, p); err != nil {
		return nil, err
	}
	fmt.Fprintf(l.options.Log, "building %s\n", p.ImportPath)
	defer l.tellOfLongBuild(p)()
	builder := gotest.Builder{Options: l.options.Options, Toolchain: l.toolchain, Family: l.family, Work: l.box.Work, Procs: l.options.Procs}
	s := &Suite{Name: p.ImportPath, Package: p, Probed: probed, written: map[int]bool{}}
	var err error
	if probed {
		s.runner, s.Misfits, err = instrument.Build(ctx, builder, p, l.options.Parts)
	} else {
		s.runner, err = builder.Build(ctx, p)
	}
	if err != nil {
		return nil, err
	}
	for _, misfit := range s.Misfits {
		if misfit.Lost == probe.StartControllers && l.options.Controllers != "" {
			return nil, errors.New(misfit.Note + ": use testenv.StartControllers in the suite, or flakekit exec")
		}
		s.Notes = append(s.Notes, misfit.Note)
	}
	l.suites[key] = s
	return s, nil
}

// Unweave has a package built without points in its own code from now on.
func (l *Launcher) Unweave(importPath string) { l.unwoven[importPath] = true }

// tellOfLongBuild writes to the log now and then, until stop is called.
func (l *Launcher) tellOfLongBuild(p *gotest.Package) (stop func()) {
	began := time.Now()
	done := make(chan struct{})
	var telling sync.WaitGroup
	telling.Go(func() {
		for wait := 20 * time.Second; ; wait = time.Minute {
			select {
			case <-done:
				return
			case <-time.After(wait):
				fmt.Fprintf(l.options.Log, "still building after %v: %d packages compiled, of at most %d. Only a first build takes minutes\n",
					time.Since(began).Round(time.Second), gotest.Compiled(l.box.Work), p.Size())
			}
		}
	})
	return func() {
		close(done)
		telling.Wait()
	}
}

// Command returns the suite for a shell command. There is no knowing whether it needs servers.
func (l *Launcher) Command(ctx context.Context, line string) (*Suite, error) {
	l.offerServers(ctx, l.options.Dir)
	if l.options.Controllers != "" && l.self == "" {
		return nil, errors.New("only the flakekit command can give controllers to a shell command")
	}
	if err := l.provideControllers(ctx, l.options.Dir); err != nil {
		return nil, err
	}
	return &Suite{Name: line, written: map[int]bool{}, runner: gotest.Shell{Line: line, Dir: l.options.Dir, Toolchain: l.toolchain}}, l.openPool()
}

// StartLoad starts busy loops, on the processors that the runs have.
func (l *Launcher) StartLoad(loops int) (stop func(), err error) {
	var started []*proc.Tree
	stop = func() {
		for _, loop := range started {
			loop.Kill()
			_, _ = loop.Wait()
		}
	}
	for range loops {
		loop, err := l.family.Start(proc.Command{Path: "sh", Args: []string{"-c", "while :; do :; done"}, Output: io.Discard, CPUs: l.meter.Pinned()})
		if err != nil {
			return stop, fmt.Errorf("starting the load: %w", err)
		}
		started = append(started, loop)
	}
	return stop, nil
}
