package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	slashes "path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/jsonl"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/pace"
	"github.com/flakekit/flakekit/internal/proc"
	"github.com/flakekit/flakekit/internal/sandbox"
	"github.com/flakekit/flakekit/stress"
)

const (
	lookEvery = 250 * time.Millisecond
	// Ginkgo prints a failure just after it has told us of it.
	lastWords = 300 * time.Millisecond
)

// lab makes real trials.
type lab struct {
	stress.Config
	box    *sandbox.Sandbox
	family *proc.Family
	pool   *pace.Pool

	trials atomic.Int32
}

func newLab(ctx context.Context, c stress.Config, packages []*gotest.Package) (*lab, error) {
	box, err := sandbox.New(c.Env, c.UseCluster)
	if err != nil {
		return nil, err
	}
	servers := slices.ContainsFunc(packages, func(p *gotest.Package) bool { return p.Envtest })
	return &lab{Config: c, box: box, family: proc.FamilyOf(ctx), pool: pace.NewPool(c.Parallel, servers)}, nil
}

func (l *lab) close() {
	l.pool.Close()
	_ = l.box.Close()
}

func trialFolder(n int) string { return slashes.Join(outdir.Runs, fmt.Sprintf("trial-%04d", n)) }

// dropLogsBut removes the trials' folders that hold none of those logs.
func (l *lab) dropLogsBut(logs []string) {
	for i := range int(l.trials.Load()) {
		if folder := trialFolder(i + 1); !l.KeepLogs && !slices.Contains(logs, slashes.Join(folder, outdir.LogName)) {
			_ = sandbox.Remove(filepath.Join(l.Out, folder))
		}
	}
}

// bench is the lab, set up for one package.
type bench struct {
	*lab
	binary *gotest.Binary
	limit  time.Duration
	serial atomic.Bool
}

func (l *lab) bench(ctx context.Context, p *gotest.Package) (*bench, error) {
	if p.Envtest {
		if err := l.box.ProvideServers(ctx, p.Dir, io.Discard); err != nil {
			return nil, err
		}
	}
	binary, err := instrument.Build(ctx, gotest.Builder{Options: options(l.Config), Family: l.family, Work: l.box.Work}, p)
	return &bench{lab: l, binary: binary, limit: cmp.Or(l.Timeout, 30*time.Minute)}, err
}

func options(c stress.Config) gotest.Options {
	return gotest.Options{Dir: c.Dir, Tags: c.Tags, Race: c.Race}
}

// trial makes a run again if harness trouble spoiled it. If that never ends, the
// trace is empty, and the sites stay undecided.
func (b *bench) trial(ctx context.Context, o order, enough func(*trace) bool) (*trace, error) {
	for try := range tries + 1 {
		// A complaint of a taken port that comes every time is only the suite's noise.
		t, trouble, err := b.attempt(ctx, o, enough, try < tries)
		if trouble == nil {
			return t, err
		}
		if trouble.Cause == gotest.CauseControlPlane {
			b.pool.BackOff()
		} else if !b.serial.Swap(true) {
			fmt.Fprintf(b.Log, "trials of %s %s\n", b.binary.ImportPath, trouble.Collision())
		}
	}
	return &trace{ended: true, order: o}, nil
}

func (b *bench) attempt(ctx context.Context, o order, enough func(*trace) bool, trustLog bool) (*trace, *gotest.Trouble, error) {
	slot, err := b.pool.Acquire(ctx, o.rank, &b.serial)
	if err != nil {
		return nil, nil, err
	}
	defer slot.Release()

	name := trialFolder(int(b.trials.Add(1)))
	folder := filepath.Join(b.Out, name)
	room, err := b.box.Enter(folder)
	if err != nil {
		return nil, nil, err
	}
	defer room.Leave()
	run := gotest.Run{
		Family: b.family, Scratch: room.Scratch, Env: room.Env, Args: b.Args, Seed: b.Seed, Shuffle: b.Shuffle,
		Timeout: b.limit, Log: room.Log, Started: slot.Measure, Timeline: &gotest.Timeline{},
	}
	if o.part != "" {
		run.Args = append([]string{o.part}, b.Args...)
	}
	if o.echo != nil {
		run.Log = io.MultiWriter(room.Log, o.echo)
	}
	path, err := instrument.Arm(&run, b.binary.Package, fault.Plan{Targets: o.targets, Delay: o.delay, AnyHost: b.UseCluster}, folder)
	if err != nil {
		return nil, nil, err
	}
	w := watcher{run: run, slot: slot, records: jsonl.Follower[fault.Record]{Path: path}, log: slashes.Join(name, outdir.LogName), order: o, trustLog: trustLog}
	return w.watch(ctx, b.binary, enough)
}

// watcher follows one run.
type watcher struct {
	run     gotest.Run
	slot    *pace.Slot
	records jsonl.Follower[fault.Record]
	seen    []*fault.Record
	log     string
	order   order

	trustLog bool
}

// look reads the tests' events first, so that no failure is seen without the
// request that came before it.
func (w *watcher) look() (*trace, error) {
	events := w.run.Timeline.Events()
	more, err := w.records.Next()
	w.seen = append(w.seen, more...)
	return &trace{records: slices.Clip(w.seen), events: events, log: w.log, order: w.order}, err
}

func (w *watcher) trouble(t *trace, result *gotest.Result) *gotest.Trouble {
	// A complaint that only the log shows may be usual, and the failure our own doing.
	faulted := slices.ContainsFunc(t.records, func(r *fault.Record) bool { return r.Fault != "" })
	if trouble, ok := result.Trouble(w.slot.HadCompany(), w.trustLog && !faulted); ok {
		return &trouble
	}
	return nil
}

func (w *watcher) watch(ctx context.Context, binary *gotest.Binary, enough func(*trace) bool) (*trace, *gotest.Trouble, error) {
	running, stop := context.WithCancel(ctx)
	var result gotest.Result
	var runErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, runErr = binary.Run(running, w.run)
	}()
	defer func() {
		stop()
		<-done
	}()
	for {
		select {
		case <-time.After(lookEvery):
			t, err := w.look()
			if trouble := w.trouble(t, w.run.Timeline.SoFar()); err != nil || trouble != nil {
				return t, trouble, err
			}
			if enough(t) {
				time.Sleep(lastWords)
				return t, nil, ctx.Err()
			}
		case <-done:
			t, err := w.look()
			if err := errors.Join(err, runErr); err != nil {
				return nil, nil, err
			}
			if result.Usage != "" {
				return nil, nil, errors.New(result.Usage)
			}
			t.end(result)
			return t, w.trouble(t, &result), nil
		}
	}
}

// end adds the crash or exit that no event told of.
func (t *trace) end(result gotest.Result) {
	t.ended = true
	for _, f := range result.Failures {
		if slices.ContainsFunc(t.events, func(e gotest.Event) bool { return e.Failure != nil && *e.Failure == f }) {
			continue
		}
		if f.Kind == gotest.Timeout {
			t.cut = true
			continue
		}
		// A Go test that panics has been reported already, without a message.
		t.events = slices.DeleteFunc(t.events, func(e gotest.Event) bool { return e.Failure != nil && e.Failure.Message == "" && e.Test == f.Test })
		t.events = append(t.events, gotest.Event{At: time.Now(), Test: f.Test, Failure: &f, Failed: true})
	}
}
