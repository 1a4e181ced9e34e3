package warm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/run/assets"
)

// This file gives Kubernetes' controllers to a suite that flakekit hasn't built. The stand-in for kube-apiserver starts a
// second one on another port, which is warm or real as ever. It starts the controllers beside that, and only then answers
// on the suite's port. So envtest's start ends when they are at work.

// standInWithControllers returns when it is told to end, or its suite has.
func standInWithControllers(genuine program, args flags, controllers []cluster.Controller) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	gone := orphaned(os.Getppid())
	address := addressOf(request{Program: genuine, Args: args})
	if address == "" {
		return errors.New("--controllers needs a kube-apiserver that listens on one port of loopback")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	o := cluster.Options{Controllers: controllers}
	version, err := assets.VersionOf(ctx, genuine.Path)
	if err == nil {
		o.Program, err = assets.FindManager(ctx, version, os.Stderr)
	}
	if err != nil {
		return err
	}
	inner, err := newInner(args)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		fail(inner.run(ctx))
	}()
	go func() {
		<-gone
		fail(context.Canceled)
	}()
	defer func() {
		fail(context.Canceled)
		<-ended
	}()

	o.Server, o.Transport, o.Died = inner.admin.url, inner.admin.transport, fail
	var running *cluster.Cluster
	err = until(ctx, func() error { return inner.admin.has(ctx, "/api/v1/namespaces/kube-system") })
	if err == nil {
		running, err = cluster.Start(ctx, o)
	}
	if err == nil {
		go accept(listener, func(conn net.Conn) { spliceTo(conn, conn, "tcp", inner.address) })
		<-ctx.Done()
		running.Stop()
	}
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// inner is the kube-apiserver behind a stand-in that has controllers.
type inner struct {
	args    flags
	address string
	admin   api
}

// newInner has the server trust one more authority, since envtest keeps the key of its own.
func newInner(args flags) (inner, error) {
	certs := args.get("cert-dir")
	serving, err := os.ReadFile(filepath.Join(certs, "apiserver.crt"))
	trusted, otherErr := os.ReadFile(args.get("client-ca-file"))
	if err := errors.Join(err, otherErr); err != nil {
		return inner{}, fmt.Errorf("--controllers needs the certificates that envtest makes: %w", err)
	}
	own, err := newAuthority()
	if err != nil {
		return inner{}, err
	}
	admin, err := own.clientLike(&x509.Certificate{Subject: pkix.Name{CommonName: "flakekit-controllers", Organization: []string{masters}}})
	if err != nil {
		return inner{}, err
	}
	authorities := filepath.Join(certs, "flakekit-client-ca.crt")
	if err := os.WriteFile(authorities, slices.Concat(trusted, []byte("\n"), certificatePEM(own.Certificate)), 0o600); err != nil {
		return inner{}, err
	}
	free, err := net.Listen("tcp", net.JoinHostPort(args.get("bind-address"), "0"))
	if err != nil {
		return inner{}, err
	}
	defer free.Close()
	i := inner{address: free.Addr().String()}
	i.args = args.with("client-ca-file", authorities).with("secure-port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port))
	if args.get("service-account-issuer") == "https://"+net.JoinHostPort(args.get("bind-address"), args.get("secure-port"))+"/" {
		i.args = i.args.with("service-account-issuer", "https://"+i.address+"/")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(serving)
	i.admin = api{"https://" + i.address, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{admin}}, ForceAttemptHTTP2: true}}
	return i, nil
}

// run returns when the server has ended. It tells that to end when the context does.
func (i inner) run(ctx context.Context) error {
	server := cluster.Bound(ctx, "", filepath.Join(filepath.Dir(os.Args[0]), apiServer), i.args...)
	server.Stdout, server.Stderr = os.Stdout, os.Stderr
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGTERM) }
	return fmt.Errorf("kube-apiserver has ended: %w", cluster.RunBound(server))
}
