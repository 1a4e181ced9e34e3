// Package sandbox gives each run its own temporary folder and an environment
// that can't reach the developer's cluster.
package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/run/proc"
)

// FolderPlaceholder in a variable's value stands for the run's own folder.
const FolderPlaceholder = "{dir}"

// clusterVariables are the ways in which client-go and envtest find a cluster.
var clusterVariables = []string{
	"KUBECONFIG", "USE_EXISTING_CLUSTER", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT",
}

func leadsToCluster(assignment string) bool {
	name, _, _ := strings.Cut(assignment, "=")
	return slices.Contains(clusterVariables, name)
}

// CheckEnv fails if New would refuse these assignments.
func CheckEnv(env []string, useCluster bool) error {
	for _, assignment := range env {
		name, value, ok := strings.Cut(assignment, "=")
		switch {
		case !ok || name == "" || strings.ContainsAny(name, " \t"):
			return fmt.Errorf("--env %q: write it as NAME=VALUE", assignment)
		case !useCluster && leadsToCluster(assignment) && !strings.HasPrefix(value, FolderPlaceholder) && !strings.EqualFold(value, "false"):
			return fmt.Errorf("--env %s lets tests reach a real cluster: add --use-cluster if you mean that", name)
		}
	}
	return nil
}

// Sandbox is a temporary folder and an environment for many runs.
type Sandbox struct {
	// Work is removed by Close.
	Work string

	base, user []string
	useCluster bool
	family     *proc.Family
	disown     func()
}

// New returns a sandbox whose runs get this process's environment and env. Its folders are the family's.
func New(family *proc.Family, env []string, useCluster bool) (*Sandbox, error) {
	if err := CheckEnv(env, useCluster); err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp("", "flakekit")
	if err == nil {
		work, err = filepath.Abs(work)
	}
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Work: work, base: os.Environ(), user: env, useCluster: useCluster, family: family, disown: family.Own(work)}
	if !useCluster {
		s.base = slices.DeleteFunc(s.base, leadsToCluster)
	}
	return s, nil
}

// Set adds a variable for all runs. The user's own still win.
func (s *Sandbox) Set(name, value string) { s.base = append(s.base, name+"="+value) }

// Getenv returns a variable as runs get it.
func (s *Sandbox) Getenv(name string) string {
	for _, assignment := range slices.Backward(slices.Concat(s.base, s.user)) {
		if value, ok := strings.CutPrefix(assignment, name+"="); ok {
			return value
		}
	}
	return ""
}

// Room is what one run has to itself.
type Room struct {
	Scratch string
	tmp     string
	disown  func()
	Env     []string
	Log     *outdir.Log
}

// Enter makes a room. folder is where the run leaves its log, and other files for the report.
func (s *Sandbox) Enter(folder string) (r Room, err error) {
	if folder, err = filepath.Abs(folder); err != nil {
		return r, err
	}
	if r.Scratch, err = os.MkdirTemp(s.Work, ""); err != nil {
		return r, err
	}
	if r.tmp, err = shortFolder(filepath.Dir(s.Work)); err != nil {
		return r, err
	}
	r.disown = s.family.Own(r.tmp)
	kubeconfig := filepath.Join(r.Scratch, "kubeconfig")
	r.Env = slices.Concat(s.base, []string{"TMPDIR=" + r.tmp})
	err = os.MkdirAll(folder, 0o755)
	if !s.useCluster {
		r.Env = append(r.Env, "KUBECONFIG="+kubeconfig)
		err = errors.Join(err, os.WriteFile(kubeconfig, nil, 0o600))
	}
	for _, assignment := range s.user {
		r.Env = append(r.Env, strings.ReplaceAll(assignment, FolderPlaceholder, folder))
	}
	if err == nil {
		r.Log, err = outdir.NewLog(filepath.Join(folder, outdir.LogName))
	}
	if err != nil {
		r.disown()
		_ = Remove(r.tmp)
	}
	return r, err
}

// shortFolder makes a folder with a name of five letters, since the whole path of a socket below
// it may have only about 100.
func shortFolder(parent string) (dir string, err error) {
	for range 1000 {
		dir = filepath.Join(parent, "fk"+strings.ToLower(rand.Text()[:3]))
		err = os.Mkdir(dir, 0o700)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return dir, err
}

var belowShortFolder = regexp.MustCompile(`/fk[a-z2-7]{3}/`)

// NamesOwnFile reports whether a message has a path in a run's TMPDIR, which no other run can use.
func NamesOwnFile(message string) bool { return belowShortFolder.MatchString(message) }

// Leave finishes the log, and removes the run's temporary folders.
func (r Room) Leave() error {
	r.disown()
	defer Remove(r.tmp)
	defer Remove(r.Scratch)
	return r.Log.Close()
}

// Close removes the sandbox's folder.
func (s *Sandbox) Close() error {
	s.disown()
	return Remove(s.Work)
}

// Remove deletes a folder that flakekit made, with the read-only folders that
// tests leave in it. It follows no link.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
