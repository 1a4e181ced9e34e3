package gotest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/flakekit/flakekit/internal/proc"
)

// dumpGrace is how long a process gets to print its goroutines.
const dumpGrace = 10 * time.Second

// NoControlPlane is in envtest's error when it gives up starting the servers.
const NoControlPlane = "unable to start control plane itself"

// Run describes one run.
type Run struct {
	Family   *proc.Family
	Scratch  string // an empty folder, which the caller removes
	Env      []string
	Args     []string // for a test binary; they win over flakekit's own
	Seed     int64
	Shuffle  bool
	CPUs     []int
	Timeout  time.Duration
	Log      io.Writer
	Started  func(*proc.Tree) // optional
	Timeline *Timeline        // optional
	Expire   <-chan struct{}  // optional; closing it brings the timeout forward
}

// Runner is something that can be run once and judged. The error is ctx's, or
// says that the run could not be made.
type Runner interface {
	Run(ctx context.Context, r Run) (Result, error)
}

// Run runs the tests in their package's folder, as go test does.
func (b *Binary) Run(ctx context.Context, r Run) (Result, error) {
	seed := strconv.FormatInt(r.Seed, 10)
	args := []string{"-test.paniconexit0", "-test.v=test2json", "-test.fullpath"}
	if r.Shuffle {
		args = append(args, "-test.shuffle="+seed)
	}
	for _, flag := range []struct {
		when bool
		text string
	}{
		{b.Ginkgo > 0, "seed=" + seed},
		{b.Ginkgo == 1, "noColor"},
		{b.Ginkgo == 1 && r.Shuffle, "randomizeAllSpecs"},
		{b.Ginkgo == 2, "no-color"},
		{b.Ginkgo == 2 && r.Shuffle, "randomize-all"},
	} {
		if flag.when {
			args = append(args, "-ginkgo."+flag.text)
		}
	}
	args = append(args, b.applicable(r.Args)...)
	events := filepath.Join(r.Scratch, "ginkgo-events")
	cmd := proc.Command{Path: b.Path, Args: args, Dir: b.Dir, Env: slices.Concat(r.Env, []string{"PWD=" + b.Dir})}
	if b.Ginkgo > 0 {
		cmd.Env = append(cmd.Env, "FLAKEKIT_GINKGO_EVENTS="+events)
	}
	if b.procs > 1 {
		cmd = b.underGinkgo(cmd, r.Scratch)
	}

	s := newStream(b.Module)
	if s.tests.timeline = r.Timeline; r.Timeline != nil {
		r.Timeline.follow(b.Module, events)
	}
	start := time.Now()
	end, err := r.execute(ctx, cmd, s)
	if err != nil {
		return Result{}, err
	}
	streams := []*stream{s}
	if b.procs > 1 {
		if streams, err = b.readProcs(r, s); err != nil {
			return Result{}, err
		}
	}
	var suite specs
	if file, err := os.Open(events); err == nil { // There is none if no suite ran.
		defer file.Close()
		suite = readSpecs(file, b.Module)
	} else if b.Ginkgo == 1 && s.suiteHost != "" && s.tests.ended {
		suite.doubt = "its specs are not counted one by one, because Ginkgo v1's RunSpecs is not called directly from the module's own code"
	}
	result := judge(b.Module, streams, suite, end)
	result.Wall, result.CPU = time.Since(start), end.CPU
	return result, nil
}

// applicable drops what would spoil the verbose format that results are read
// from, and -ginkgo.x=y flags where there is no Ginkgo to take them.
func (b *Binary) applicable(args []string) []string {
	var kept []string
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch {
		case !strings.HasPrefix(args[i], "-"):
		case name == "test.v":
			continue
		case strings.HasPrefix(name, "ginkgo.") && b.Ginkgo == 0:
			if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
			}
			continue
		}
		kept = append(kept, args[i])
	}
	return kept
}

// execute runs cmd to its end. At the timeout it asks for goroutines first.
func (r Run) execute(ctx context.Context, cmd proc.Command, s *stream) (ending, error) {
	cmd.Output, cmd.CPUs = io.MultiWriter(s, r.Log), r.CPUs
	tree, err := r.Family.Start(cmd)
	if err != nil {
		return ending{}, fmt.Errorf("starting %s: %w", filepath.Base(cmd.Path), err)
	}
	if r.Started != nil {
		r.Started(tree)
	}
	exited, cancel := context.WithCancel(context.Background())
	defer cancel()
	var cancelled atomic.Bool
	var timedOut atomic.Int64
	go func() {
		start, after := time.Now(), r.Timeout
		select {
		case <-exited.Done():
			return
		case <-ctx.Done():
			cancelled.Store(true)
			tree.Kill()
			return
		case <-r.Expire:
			after = max(time.Since(start).Round(time.Second), time.Second)
		case <-time.After(r.Timeout):
		}
		if timedOut.Store(int64(after)); tree.Quit(".test") {
			select {
			case <-exited.Done():
			case <-ctx.Done():
			case <-time.After(dumpGrace):
			}
		}
		tree.Kill()
	}()
	exit, err := tree.Wait()
	if cancelled.Load() {
		return ending{}, ctx.Err()
	}
	return ending{Exit: exit, timedOut: time.Duration(timedOut.Load())}, err
}

// Shell is a command line that is judged by its exit status alone.
type Shell struct {
	Line string
	Dir  string
}

var failedTestLine = regexp.MustCompile(`^\s*(--- FAIL: |\[FAIL\] |\[Fail\] |\[PANICKED!\] )`)

// Run runs the line with sh.
func (c Shell) Run(ctx context.Context, r Run) (Result, error) {
	s := newStream(&Module{Dir: c.Dir})
	var firstFailure, noServer string
	s.observe = func(line []byte) {
		if firstFailure == "" && bytes.ContainsAny(line, "-[") && failedTestLine.Match(line[:min(len(line), 100)]) {
			firstFailure = strings.TrimSpace(string(line))
		}
		if noServer == "" && bytes.Contains(line, []byte(NoControlPlane)) {
			noServer = string(line) + "\n"
		}
	}
	start := time.Now()
	end, err := r.execute(ctx, proc.Command{Path: "sh", Args: []string{"-c", c.Line}, Dir: c.Dir, Env: r.Env}, s)
	if err != nil {
		return Result{}, err
	}
	s.flush()
	result := Result{PortBusy: s.portBusy, Wall: time.Since(start), CPU: end.CPU}
	switch {
	case end.timedOut > 0:
		result.Dump = s.crash.String()
		result.Failures = []Failure{{Kind: Timeout, Message: timeoutMessage(end.timedOut)}}
	case end.Code != 0:
		if end.Code == 126 || end.Code == 127 {
			result.Usage = s.lastLines()
		}
		// The first line, which groups the failures, holds only what is stable.
		head := strings.TrimSuffix(end.Status+": "+firstFailure, ": ")
		result.Failures = []Failure{{Kind: BadExit, Message: clip(head + "\n" + noServer + s.lastLines())}}
	}
	return result, nil
}
