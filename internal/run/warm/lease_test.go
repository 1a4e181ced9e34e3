package warm

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/shirou/gopsutil/v4/net"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/flakekit/flakekit/internal/run/assets"
)

const (
	createNote = `create {apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}`
	getNote    = `get {apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}}`
)

// The steps share a pair, which the last one spoils.
func TestLeases(t *testing.T) {
	r := newRig(t)
	first := r.start(environment(r.pool.Dir))
	earlier := rest.CopyConfig(first.Config)
	r.Expect(r.finish(first).Leases).To(Equal(1))

	r.checkConversion("first")
	r.checkConversion("second")
	r.Expect(r.pool.crds.known).To(HaveLen(1), "the second run has had the first's CRD")

	r.checkDormancy()

	c := r.start(environment(r.pool.Dir))
	r.checkCredentials(c, earlier)
	r.checkPrivacy()
	r.checkEarlyAnswer(c)
	r.checkTokens(c)
	r.Expect(r.finish(c).Reasons).To(ConsistOf(ContainSubstring("tokens")))
	r.Expect(r.pool.stable.list()).To(BeEmpty())
	r.Expect(r.pool.outgrown).To(HaveLen(1))
}

// checkConversion has a run convert with a webhook of its own, which signs the objects.
func (r rig) checkConversion(run string) {
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var review apiextensionsv1.ConversionReview
		_ = json.NewDecoder(request.Body).Decode(&review)
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, raw := range review.Request.Objects {
			object := objectOf(string(raw.Raw))
			object.SetAPIVersion(review.Request.DesiredAPIVersion)
			object.SetLabels(map[string]string{"by": run})
			raw.Raw, _ = object.MarshalJSON()
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, raw)
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer webhook.Close()
	crd, url := crdOf("Cart", "5"), webhook.URL+"/convert"
	second := crd.Spec.Versions[0]
	second.Name, second.Storage = "v2", false
	crd.Spec.Versions = append(crd.Spec.Versions, second)
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
		ConversionReviewVersions: []string{"v1"},
		ClientConfig:             &apiextensionsv1.WebhookClientConfig{URL: &url, CABundle: certificatePEM(webhook.TLS.Certificates[0])},
	}}
	c := r.start(environment(r.pool.Dir))
	_, err := envtest.InstallCRDs(c.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}, MaxTime: patience})
	r.Expect(err).NotTo(HaveOccurred())
	var cart *unstructured.Unstructured
	cart, err = take(r.t.Context(), c.Client, `create {apiVersion: shop.example.com/v2, kind: Cart, metadata: {name: a, namespace: default}}`)
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(cart.GetLabels()).To(HaveKeyWithValue("by", run))
	r.Expect(r.finish(c).Leases).To(Equal(1))
}

// checkDormancy has a run look for a CRD that is still in the pair, in each of the ways that there are.
func (r rig) checkDormancy() {
	for _, path := range []string{"/apis", crdPath, crdPath + "/tills.shop.example.com", "/apis/shop.example.com/v1/tills", "/apis/apiregistration.k8s.io/v1/apiservices"} {
		r.finish(r.start(environment(r.pool.Dir, crdOf("Till", "1"))))
		c := r.start(environment(r.pool.Dir))
		r.Expect(r.pool.stable.stalls[0].kept).To(HaveLen(1))
		body, err := kubernetes.NewForConfigOrDie(c.Config).RESTClient().Get().AbsPath(path).DoRaw(r.t.Context())
		if strings.Contains(path, "tills") {
			r.Expect(err).To(MatchError(apierrors.IsNotFound, "not found"))
		} else {
			r.Expect(string(body), err).NotTo(ContainSubstring("shop.example.com"), path)
		}
		r.finish(c)
	}
}

func (r rig) checkCredentials(c plane, earlier *rest.Config) {
	list := func(config *rest.Config) error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("").List(r.t.Context(), metav1.ListOptions{})
		return err
	}
	r.Expect(list(c.Config)).To(Succeed())
	r.Expect(list(rest.AnonymousClientConfig(c.Config))).To(MatchError(ContainSubstring(`User "system:anonymous" cannot list`)))
	guest, err := c.AddUser(envtest.User{Name: "guest"}, nil)
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(list(guest.Config())).To(MatchError(ContainSubstring(`User "guest" cannot list`)))

	earlier.Host, earlier.CAData = c.Config.Host, c.Config.CAData
	r.Expect(list(earlier)).To(MatchError(apierrors.IsUnauthorized, "unauthorised"))
	kept := r.pool.stable.stalls[0].pair
	earlier.Host, earlier.CAData = kept.admin.url, certificatePEM(kept.authority.Certificate)
	r.Expect(list(earlier)).To(MatchError(apierrors.IsUnauthorized, "unauthorised"))
}

// checkPrivacy makes sure that kube-apiserver's one port, on loopback, is the only way to a pair for other users.
func (r rig) checkPrivacy() {
	r.Expect(os.Stat(r.pool.Dir)).To(HaveField("Mode()", fs.ModeDir|0o700))
	var listening []string
	for _, tree := range r.pool.stable.stalls[0].processes {
		connections, err := net.ConnectionsPid("tcp", int32(tree.RootUse().PID))
		r.Expect(err).NotTo(HaveOccurred())
		for _, c := range connections {
			if c.Status == "LISTEN" {
				listening = append(listening, c.Laddr.IP)
			}
		}
	}
	r.Expect(listening).To(HaveExactElements("127.0.0.1"))
}

// checkEarlyAnswer sends a request that the server refuses without its body, which never comes.
func (r rig) checkEarlyAnswer(c plane) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	body, sender := io.Pipe()
	context.AfterFunc(ctx, func() { _ = sender.Close() })
	answer := kubernetes.NewForConfigOrDie(c.Config).RESTClient().Post().AbsPath("/apis/nowhere.example.com/v1/things").Body(body).Do(ctx)
	r.Expect(answer.Error()).To(MatchError(apierrors.IsNotFound, "not found"))
	r.Expect(ctx.Err()).NotTo(HaveOccurred())
}

// checkTokens makes sure that a token is signed with the run's key, and in the run's name.
func (r rig) checkTokens(c plane) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "robot"}}
	r.Expect(c.Create(r.t.Context(), account)).To(Succeed())
	request := &authenticationv1.TokenRequest{}
	r.Expect(c.SubResource("token").Create(r.t.Context(), account, request)).To(Succeed())
	claims, _ := base64.RawURLEncoding.DecodeString(strings.Split(request.Status.Token, ".")[1])
	r.Expect(string(claims)).To(ContainSubstring(`"iss":"` + c.Config.Host + `"`))

	robot := rest.AnonymousClientConfig(c.Config)
	robot.BearerToken = request.Status.Token
	_, err := take(r.t.Context(), r.clientFor(robot), getNote)
	r.Expect(err).To(MatchError(ContainSubstring(`User "system:serviceaccount:default:robot" cannot get`)))

	certs := c.ControlPlane.APIServer.CertDir
	own, err := tls.LoadX509KeyPair(filepath.Join(certs, "sa-signer.crt"), filepath.Join(certs, "sa-signer.key"))
	r.Expect(err).NotTo(HaveOccurred())
	public, _ := x509.MarshalPKIXPublicKey(own.Leaf.PublicKey)
	keys, err := kubernetes.NewForConfigOrDie(c.Config).RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(r.t.Context())
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(string(keys)).To(ContainSubstring(base64.RawURLEncoding.EncodeToString(public[len(public)-32:])))
}

// A suite that restarts its servers, or reads its etcd, finds its own data there.
func TestALeaseThatIsOutgrown(t *testing.T) {
	r := newRig(t)
	env := environment(r.pool.Dir)
	plane := &env.ControlPlane
	plane.APIServer.CertDir, plane.Etcd.DataDir = t.TempDir(), t.TempDir()
	r.Expect(os.WriteFile(filepath.Join(plane.Etcd.DataDir, assets.MayLease), nil, 0o600)).To(Succeed())
	c := r.start(env)
	r.take(c.Client, createNote)

	own := store{api{plane.Etcd.URL.String(), &http.Transport{DisableKeepAlives: true}}}
	r.Expect(own.read(t.Context(), span{Key: []byte("/registry/configmaps/default/note")})).To(HaveField("Entries", HaveLen(1)))

	r.Expect(plane.APIServer.Stop()).To(Succeed())
	r.Expect(plane.APIServer.Start()).To(Succeed())
	r.take(c.Client, getNote)

	r.Expect(plane.Stop()).To(Succeed())
	r.Expect(plane.Start()).To(Succeed())
	r.take(c.Client, getNote)
	r.Expect(r.finish(c)).To(And(HaveField("Leases", 1), HaveField("Reasons", ConsistOf("it talks to etcd itself"))))
	r.Expect(r.pool.stable.list()).To(BeEmpty())
}

func TestASuiteThatNeedsNewServers(t *testing.T) {
	r := newRig(t)
	env := environment(r.pool.Dir)
	var output bytes.Buffer
	env.ControlPlane.APIServer.Err = &output
	c := r.start(env)
	r.take(c.Client, createNote, getNote)
	r.Expect(r.finish(c)).To(Equal(Account{Reasons: []string{"it reads the servers' output"}}))
	r.Expect(output.String()).To(ContainSubstring("Serving securely on " + strings.Trim(strings.TrimPrefix(c.Config.Host, "https://"), "/")))
}
