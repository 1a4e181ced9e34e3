package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/warm"
)

// downloads matches the field by which a suite has envtest fetch servers, and ignore all others.
var downloads = regexp.MustCompile(`DownloadBinaryAssets\s*[:=]\s*true`)

func (l *Launcher) provideServers(ctx context.Context, p *gotest.Package) error {
	switch {
	case !p.Envtest:
		return nil
	case p.Mentions(downloads):
		fmt.Fprintf(l.options.Log, "%s sets DownloadBinaryAssets, so envtest fetches its own kube-apiserver and etcd, and starts them for each run\n", p.ImportPath)
		l.servers = true
		l.offerServers(ctx, p.Dir)
		return l.provideControllers(ctx, p.Dir)
	case l.provided:
		return nil
	}
	l.servers, l.provided = true, true
	if err := l.box.ProvideServers(ctx, p.Dir, l.options.Log); err != nil {
		return err
	}
	return errors.Join(l.provideControllers(ctx, p.Dir), l.openPool())
}

// provideControllers finds the program for those that were asked for, if any.
func (l *Launcher) provideControllers(ctx context.Context, dir string) error {
	if l.options.Controllers == "" {
		return nil
	}
	version, err := assets.VersionOf(ctx, cmp.Or(l.box.Getenv("TEST_ASSET_KUBE_APISERVER"), filepath.Join(l.box.Getenv(assets.EnvDir), "kube-apiserver")))
	if err != nil {
		var set assets.Set
		set, err = assets.Find(ctx, dir, l.options.Log)
		version = set.Version
	}
	if err != nil {
		return err
	}
	l.manager, err = assets.FindManager(ctx, version, l.options.Log)
	return err
}

// offerServers gives runs the servers that are there, if any, and installs none.
func (l *Launcher) offerServers(ctx context.Context, dir string) {
	if set, err := assets.FindInstalled(ctx, dir); err == nil {
		l.box.Set(assets.EnvDir, set.Dir)
	}
}

// openPool lets later runs lease warm servers. It starts none.
func (l *Launcher) openPool() (err error) {
	if l.pool == nil && l.self != "" && (!l.options.FreshServers || l.options.Controllers != "") {
		l.pool, err = warm.Open(warm.Options{Self: l.self, Family: l.family, CPUs: l.meter.Pinned()})
	}
	return err
}

// lend adds to a run's variables those that give it warm servers. Call settle when it has ended.
func (l *Launcher) lend(a *Attempt, run *gotest.Run) (settle func()) {
	// A suite that flakekit has built starts the controllers itself, and for any other the stand-ins do.
	byStandIns, fresh := l.options.Controllers, a.Fresh || l.options.FreshServers
	if byStandIns != "" && a.Suite.Probed {
		run.Env = append(run.Env, cluster.Variable+"="+l.options.Controllers, cluster.ProgramVariable+"="+l.manager)
		byStandIns = ""
	}
	if l.pool == nil || fresh && byStandIns == "" {
		return func() {}
	}
	env, name := warm.Env(l.pool.Dir, byStandIns, l.box.Getenv)
	if fresh {
		env = append(env, warm.EnvFresh+"=1")
	}
	run.Env = append(run.Env, env...)
	return func() { a.account = l.pool.Settle(name) }
}

// noteServers says which servers a finished attempt has had.
func (a *Attempt) noteServers() {
	a.Warm = a.account.Leases > 0
	a.Result.CPU += a.account.CPU
	if a.account.Trouble != "" {
		a.Notes = append(a.Notes, "the servers of a run have given up: "+a.account.Trouble)
	}
	for _, reason := range a.account.Reasons {
		if !slices.Contains(a.Suite.toldOf, reason) {
			a.Suite.toldOf = append(a.Suite.toldOf, reason)
			a.Notes = append(a.Notes, a.Suite.Name+" gets new servers, since "+reason)
		}
	}
}
