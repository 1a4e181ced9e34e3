package warm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// masters is the group whose members may do anything, whatever RBAC says.
const masters = "system:masters"

// front answers in the place of a run's kube-apiserver. It has the run's certificate and trusts the run's
// authority, and it reaches the kept server as the same user, with a certificate of the pair's.
type front struct {
	lease   *lease
	flags   flags
	clients *x509.CertPool
	server  *http.Server

	mu    sync.Mutex
	users map[string]*user // by the certificate that they show
}

// user is how one client's requests go on.
type user struct {
	isMaster bool
	// upgrades is for requests that switch protocols, which HTTP/2 can't.
	transport, upgrades *http.Transport
}

var silent = log.New(io.Discard, "", 0)

func newFront(f flags) (*front, error) {
	dir := f.get("cert-dir")
	serving, err := tls.LoadX509KeyPair(filepath.Join(dir, "apiserver.crt"), filepath.Join(dir, "apiserver.key"))
	if err != nil {
		return nil, errors.New("its kube-apiserver is to make a certificate of its own")
	}
	made := &front{flags: f, clients: x509.NewCertPool(), users: map[string]*user{}}
	authorities, _ := os.ReadFile(f.get("client-ca-file"))
	if !made.clients.AppendCertsFromPEM(authorities) {
		return nil, errors.New("its --client-ca-file holds no certificate")
	}
	made.server = &http.Server{
		Handler: made, ErrorLog: silent,
		// As in kube-apiserver, a bad certificate fails the request and not the handshake.
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{serving}, ClientAuth: tls.RequestClientCert},
	}
	return made, nil
}

func (f *front) serve(l *lease, listener net.Listener) {
	f.lease = l
	f.server.BaseContext = func(net.Listener) context.Context { return l.ctx }
	go f.server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with close.
}

func (f *front) close() {
	_ = f.server.Close()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, u := range f.users {
		u.transport.CloseIdleConnections()
		u.upgrades.CloseIdleConnections()
	}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	u, err := f.userOf(r.TLS.PeerCertificates)
	if err != nil {
		fail(w, err)
		return
	}
	upgrades := r.Header.Get("Upgrade") != ""
	// An installer holds up all other requests. Once there may be a webhook, that could be waiting for one of them.
	installs := u.isMaster && !upgrades && (isPlainCRDCreation(r) || isLookBeforeInstall(r)) && f.lease.isInstalling()
	upstream, done, err := f.lease.admit(r, f.flags, installs)
	if err != nil {
		fail(w, err)
		return
	}
	defer done()
	proxy := &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme = "https"
			p.Out.URL.Host = strings.TrimPrefix(upstream, "https://")
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			// The server may answer before the body has come. The proxy's own wrapper can't be woken from a read, and would hold that answer back.
			if p.In.ProtoMajor == 2 && p.Out.Body != nil {
				p.Out.Body = p.In.Body
			}
		},
		Transport: u.transport, ErrorLog: silent, BufferPool: buffers{},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
	switch {
	case upgrades:
		proxy.Transport = u.upgrades
	case installs:
		proxy.Transport = installer{f.lease, u.transport}
	}
	proxy.ServeHTTP(w, r)
}

func fail(w http.ResponseWriter, err error) {
	http.Error(w, fmt.Sprint("flakekit's warm server: ", err), http.StatusServiceUnavailable)
}

func (f *front) userOf(chain []*x509.Certificate) (*user, error) {
	var shown []byte
	for _, c := range chain {
		shown = append(shown, c.Raw...)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if u := f.users[string(shown)]; u != nil {
		return u, nil
	}
	u := &user{}
	var certificate *tls.Certificate
	if len(chain) > 0 {
		// The kept server refuses a certificate that has signed itself, in the words that the run's would have used.
		var signer authority
		if f.trusts(chain) {
			signer = f.lease.pair.authority
			u.isMaster = slices.Contains(chain[0].Subject.Organization, masters)
		}
		made, err := signer.clientLike(chain[0])
		if err != nil {
			return nil, err
		}
		certificate = &made
	}
	u.transport, u.upgrades = f.lease.pair.transport(certificate), f.lease.pair.transport(certificate)
	u.upgrades.ForceAttemptHTTP2 = false
	f.users[string(shown)] = u
	return u, nil
}

func (f *front) trusts(chain []*x509.Certificate) bool {
	intermediates := x509.NewCertPool()
	for _, c := range chain[1:] {
		intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: f.clients, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err == nil
}

// buffers saves each request an allocation.
type buffers struct{}

const bufferSize = 32 << 10

var spareBuffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func (buffers) Get() []byte  { return spareBuffers.Get().(*[bufferSize]byte)[:] }
func (buffers) Put(b []byte) { spareBuffers.Put((*[bufferSize]byte)(b)) }
