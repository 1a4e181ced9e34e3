package cluster

import (
	"crypto/rand"
	"encoding/hex"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/flakekit/flakekit/internal/call"
)

// route tells the programs that use a relay apart.
type route string

const (
	collectorRoute route = "collector"
	managerRoute   route = "manager"
)

// relay is the API server as kube-controller-manager sees it. It listens on loopback, and takes only the paths that begin
// with its secret, since what it sends on has an administrator's rights.
type relay struct {
	server  *http.Server
	address string
	secret  string
	watched sync.Map // the resources for which the manager has opened a watch
}

const loopback = "127.0.0.1"

func newRelay(to api) (*relay, error) {
	target, err := url.Parse(to.server)
	if err != nil {
		return nil, err
	}
	secret := make([]byte, 16)
	if _, err := rand.Read(secret); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return nil, err
	}
	r := &relay{address: listener.Addr().String(), secret: hex.EncodeToString(secret)}
	silent, routes := log.New(io.Discard, "", 0), map[route]http.Handler{}
	for _, from := range []route{collectorRoute, managerRoute} {
		routes[from] = http.StripPrefix(r.prefix(from), &httputil.ReverseProxy{
			Transport: to.transport, ErrorLog: silent, FlushInterval: -1,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(target)
				p.Out.Header.Del("Accept-Encoding") // A hunt reads the answers.
				p.Out.Header.Set(call.SenderHeader, senderOf(p.In, from))
			},
			ModifyResponse: func(answer *http.Response) error {
				if from == managerRoute && answer.StatusCode == http.StatusOK && answer.Request.URL.Query().Has("watch") {
					r.watched.Store(path.Base(answer.Request.URL.Path), true)
				}
				return nil
			},
		})
	}
	r.server = &http.Server{ErrorLog: silent, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		from := managerRoute
		if strings.HasPrefix(request.URL.Path, r.prefix(collectorRoute)) {
			from = collectorRoute
		}
		routes[from].ServeHTTP(w, request)
	})}
	go r.server.Serve(listener) //nolint:errcheck // It ends with close.
	return r, nil
}

func (r *relay) prefix(from route) string { return "/" + r.secret + "/" + string(from) }

func (r *relay) url(from route) string { return "http://" + r.address + r.prefix(from) }

func (r *relay) close() { _ = r.server.Close() }

func (r *relay) isWatching(resources []string) bool {
	for _, resource := range resources {
		if _, is := r.watched.Load(resource); !is {
			return false
		}
	}
	return true
}

// senderOf goes by the last part of the user agent, which is such as "deployment-controller". A hunt has no use for the
// Events, nor for the garbage collector's watch of every kind.
func senderOf(request *http.Request, from route) string {
	if from == collectorRoute && request.Method == http.MethodGet || strings.Contains(request.URL.Path+"/", "/events/") {
		return call.Unseen
	}
	return "Kubernetes' " + path.Base(request.UserAgent())
}
