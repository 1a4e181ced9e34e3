// Package proc starts a process tree, and ends all of it.
//
// A process group is not enough: envtest gives etcd and kube-apiserver groups of
// their own. A process belongs to a tree if it is in the tree's session, carries
// the tree's mark in its environment, or has been seen as a member's child.
package proc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// drainTimeout bounds the wait for output that an escaped process holds open.
const drainTimeout = 5 * time.Second

// A Family marks the trees that it starts, so that Reap can find them even from
// another process. The mark is a variable's name, so that families can nest.
type Family struct {
	mark string
	next atomic.Int64
	// reaper is nil unless the family is guarded.
	reaper io.Writer
}

const markPrefix = "FLAKEKIT_TREE_"

// NewFamily returns a family with a mark that no other has.
func NewFamily() *Family {
	return &Family{mark: markPrefix + rand.Text()[:16] + "_"}
}

type familyKey struct{}

// WithFamily makes the trees that are started under ctx part of f.
func WithFamily(ctx context.Context, f *Family) context.Context {
	return context.WithValue(ctx, familyKey{}, f)
}

// FamilyOf returns ctx's family, or a new one.
func FamilyOf(ctx context.Context) *Family {
	if f, ok := ctx.Value(familyKey{}).(*Family); ok {
		return f
	}
	return NewFamily()
}

// Command describes the root of a tree.
type Command struct {
	Path   string
	Args   []string
	Dir    string
	Env    []string
	Output io.Writer // gets stdout and stderr, in the order written
	CPUs   []int     // the processors that the tree may use; nil for all
}

// Exit is how a tree's root ended.
type Exit struct {
	Code   int           // -1 if a signal ended it
	Status string        // in words
	CPU    time.Duration // the root's and that of the descendants it waited for
}

// Tree is a running process and its descendants.
type Tree struct {
	cmd     *exec.Cmd
	output  *os.File
	drained chan struct{}

	mu      sync.Mutex
	members membership
	ended   bool // the root's id may belong to someone else now
}

// Start starts c in a session of its own. The caller must call Wait.
func (f *Family) Start(c Command) (*Tree, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	mark := fmt.Sprintf("%s%d=", f.mark, f.next.Add(1))
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.Dir, w, w
	cmd.Env = append(c.Env[:len(c.Env):len(c.Env)], mark+"1")
	cmd.SysProcAttr = newSession()
	if err := startOn(cmd, c.CPUs); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	t := &Tree{cmd: cmd, output: r, drained: make(chan struct{})}
	t.members = membership{mark: mark, session: cmd.Process.Pid, known: map[identity]bool{}}
	if root, ok := inspect(cmd.Process.Pid); ok {
		t.members.since = root.started
	}
	go func() {
		defer close(t.drained)
		_, _ = io.Copy(c.Output, r) // Ends with an error when Wait gives up on it.
	}()
	return t, nil
}

// Wait waits for the root to exit, then kills what it left behind. It returns
// when those processes are gone and all output has been written.
func (t *Tree) Wait() (Exit, error) {
	// The root stays a zombie during the sweep, which keeps its id, and so the
	// session's, from being given to a stranger.
	awaitExit(t.cmd.Process.Pid)
	t.mu.Lock()
	err := t.members.killAll()
	t.ended = true
	t.mu.Unlock()

	_ = t.cmd.Wait() // The status is in ProcessState.
	_ = t.output.SetReadDeadline(time.Now().Add(drainTimeout))
	<-t.drained
	state := t.cmd.ProcessState
	exit := Exit{Code: state.ExitCode(), Status: state.String(), CPU: state.UserTime() + state.SystemTime()}
	return exit, errors.Join(err, t.output.Close())
}

// Kill ends the root, and so makes Wait end the rest.
func (t *Tree) Kill() {
	t.live() // Note the children while their parent is still there to name them.
	_ = t.cmd.Process.Kill()
}

// Quit sends SIGQUIT, on which a Go program prints its goroutines and exits, to
// the members whose program's path ends in suffix. It says if there were any.
func (t *Tree) Quit(suffix string) bool {
	sent := false
	for _, p := range t.live() {
		if strings.HasSuffix(program(p.pid), suffix) {
			signal(p, syscall.SIGQUIT)
			sent = true
		}
	}
	return sent
}

// Memory returns the resident size of the whole tree, in bytes.
func (t *Tree) Memory() uint64 {
	var total uint64
	for _, p := range t.live() {
		total += resident(p)
	}
	return total
}

func (t *Tree) live() []process {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil
	}
	live, _ := t.members.find() // Wait reports a table that can't be read.
	return live
}

// Use is what one process holds, and what it has spent.
type Use struct {
	PID    int
	Memory uint64 // resident
	CPU    time.Duration
}

// RootUse returns that of the tree's root, or nothing once that has ended.
func (t *Tree) RootUse() Use {
	t.mu.Lock()
	defer t.mu.Unlock()
	root, ok := inspect(t.cmd.Process.Pid)
	if t.ended || !ok {
		return Use{}
	}
	return Use{root.pid, resident(root), spent(root)}
}

// Marks returns this process's own, as variables. A tree that gets them ends with the families that this process is in.
func Marks() []string {
	return slices.DeleteFunc(os.Environ(), func(assignment string) bool { return !strings.HasPrefix(assignment, markPrefix) })
}

// Detach starts a command that no signal to this process's group or terminal reaches.
func Detach(cmd *exec.Cmd) error {
	cmd.SysProcAttr = newSession()
	return cmd.Start()
}
