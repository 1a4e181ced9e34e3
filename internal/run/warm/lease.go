package warm

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
)

// lease is one run's use of a pair.
type lease struct {
	pair *pair
	crds *crdCache
	// outgrown is told why the run's suite needs new servers.
	outgrown func(reason error)

	ctx      context.Context
	cancel   context.CancelCauseFunc
	requests sync.WaitGroup

	// startOwn starts a kube-apiserver with the run's own keys, once the run needs one.
	startOwn sync.Once
	ownErr   error

	mu       sync.Mutex
	upstream string
	written  map[resource]bool
	// spoiled says that no other run may have the pair.
	spoiled bool
	install install
	// isFirst says that the pair has yet to show its discovery with no CRD.
	isFirst bool
}

func newLease(p *pair, crds *crdCache, outgrown func(error)) *lease {
	l := &lease{pair: p, crds: crds, outgrown: outgrown, upstream: p.admin.url, written: map[resource]bool{}}
	l.ctx, l.cancel = context.WithCancelCause(p.ctx)
	l.install = install{dormant: maps.Clone(p.kept), created: crdSet{}, established: crdSet{}}
	l.isFirst = len(p.bareGroups) == 0 && len(p.kept) == 0
	return l
}

// admit returns the server that a request goes to. Call done when it has been answered. installs says that an
// installer will take it.
func (l *lease) admit(r *http.Request, runFlags flags, installs bool) (upstream string, done func(), err error) {
	l.mu.Lock()
	err = context.Cause(l.ctx)
	if err == nil {
		l.requests.Add(1)
	}
	l.mu.Unlock()
	if err != nil {
		return "", nil, err
	}
	if reason := needsOwnServer(r); reason != nil {
		l.startOwn.Do(func() { l.ownErr = l.switchServer(reason, runFlags) })
		if l.ownErr != nil {
			l.requests.Done()
			return "", nil, l.ownErr
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !installs && !l.pair.baseline.isBlindToCRDs(r) {
		if err := l.dropDormant(); err != nil {
			l.requests.Done()
			return "", nil, err
		}
	}
	target, rest := resourceOf(r.URL.Path)
	l.awaitServed(target)
	if r.Method != http.MethodGet && r.Method != http.MethodHead && target.name != "" {
		if !installs {
			l.endInstall()
		}
		l.install.edited = l.install.edited || target.path() == crdPath && (r.Method != http.MethodPost || len(rest) > 0)
		l.written[target] = true
		l.spoiled = l.spoiled || target.outlastsReset(r.Method)
	}
	return l.upstream, l.requests.Done, nil
}

// isInstalling reports whether the run has written nothing but new CRDs.
func (l *lease) isInstalling() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.install.over
}

// needsOwnServer says why the answer to a request would show the kept server's keys, or its past.
func needsOwnServer(r *http.Request) error {
	target, rest := resourceOf(r.URL.Path)
	top, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case strings.Count(r.Header.Get("Authorization"), ".") == 2, target.name == "tokenreviews",
		target.name == "serviceaccounts" && len(rest) > 1, top == ".well-known", top == "openid":
		return errors.New("it uses the tokens of service accounts")
	case strings.Contains(r.URL.RequestURI(), "extension-apiserver-authentication"):
		return errors.New("it asks which authorities kube-apiserver trusts")
	case slices.Contains([]string{"metrics", "debug", "statusz", "flagz", "configz"}, top):
		return errors.New("it reads kube-apiserver's /" + top)
	}
	return nil
}

// switchServer sends all later requests to a new kube-apiserver on the same etcd. Open watches go on.
func (l *lease) switchServer(reason error, runFlags flags) error {
	l.spoil(reason)
	authorities, err := os.ReadFile(runFlags.get("client-ca-file"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.ctx, startTimeout)
	defer cancel()
	keys := runFlags.only("service-account-issuer", "service-account-key-file", "service-account-signing-key-file")
	own, err := l.pair.startAPIServer(ctx, authorities, append(keys, "--endpoint-reconciler-type=none"))
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.upstream = own.url
	return nil
}

// spoil makes this the pair's last lease, and the suite's.
func (l *lease) spoil(reason error) {
	l.mu.Lock()
	l.spoiled = true
	l.endInstall()      // From here on, what etcd holds may not be the server's own work.
	_ = l.dropDormant() // It fails only if the servers have.
	l.mu.Unlock()
	l.outgrown(reason)
}

// end returns once no request is under way. reusable says whether a reset can make the pair as new.
func (l *lease) end() (written []resource, reusable bool) {
	l.mu.Lock()
	l.cancel(errors.New("its etcd has been stopped"))
	l.mu.Unlock()
	l.requests.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endInstall()
	l.pair.kept = l.install.toKeep()
	return slices.Collect(maps.Keys(l.written)), !l.spoiled
}
