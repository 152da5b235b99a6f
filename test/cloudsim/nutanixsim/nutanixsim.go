// Package nutanixsim simulates a Prism Central: virtual machines, clusters,
// hosts and categories on the v4 and v3 APIs, and Flow load-balancer sessions.
//
// Of its error codes only those for a missing VM, login or ETag and for a v3
// denial are known from real replies. So is the shape of a session, but not how
// Flow validates an update.
package nutanixsim

import (
	"net/http"
	"sync"
	"time"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// Version is the newest API that a Prism Central serves. Later ones sort higher.
type Version string

// The versions. Flow sessions need a v4 API, and custom attributes need V42.
const (
	V3  Version = "v3"
	V40 Version = "v4.0"
	V41 Version = "v4.1"
	V42 Version = "v4.2"
)

// Simulator is a Prism Central with three Prism Elements and one VPC.
type Simulator struct {
	fleet *cloudsim.Fleet
	wire  cloudsim.Wire
	mux   http.ServeMux

	mu          sync.Mutex
	newest      Version
	cookieEpoch int
	misdirected bool
	histories   map[string]history
	index       *index
	categories  []category
	categoryIDs map[[2]string]string
	sessions    map[string]*session
	tasks       map[string]*task
	pending     []*task
	taskTime    time.Duration
}

var _ cloudsim.Simulator = (*Simulator)(nil)

// New returns a Prism Central that serves [V42] and has no machines.
func New() *Simulator {
	s := &Simulator{
		fleet:       cloudsim.NewFleet("nutanix"),
		newest:      V42,
		histories:   map[string]history{},
		categoryIDs: map[[2]string]string{},
		sessions:    map[string]*session{},
		tasks:       map[string]*task{},
	}
	read := func(permission string) cloudsim.Call { return cloudsim.Call{Permission: permission} }
	list := func(permission string) cloudsim.Call { return cloudsim.Call{Permission: permission, ListPage: true} }
	const sessions = "/api/networking/{version}/config/load-balancer-sessions"

	s.route("OPTIONS /api/{namespace}/unversioned/info", cloudsim.Call{Permission: "Login", Login: true}, s.versionInfo)
	s.route("GET /api/vmm/{version}/ahv/config/vms", list("View_Existing_Virtual_Machine"), s.listVMs)
	s.route("GET /api/vmm/{version}/ahv/config/vms/{id}", read("View_Existing_Virtual_Machine"), s.getVM)
	s.route("GET /api/clustermgmt/{version}/config/clusters", list("View_Cluster"), listClusters)
	s.route("GET /api/clustermgmt/{version}/config/hosts", list("View_Host"), listHosts)
	s.route("GET /api/prism/{version}/config/categories", list("View_Category"), s.listCategories)
	s.route("GET /api/prism/{version}/config/tasks/{id}", read("View_Task"), s.getTask)
	s.route("GET /api/networking/{version}/config/subnets", list("View_Subnet"), listSubnets)
	s.route("GET "+sessions, list("View_Load_Balancer_Session"), s.listSessions)
	s.route("GET "+sessions+"/{id}", read("View_Load_Balancer_Session"), s.getSession)
	s.route("PUT "+sessions+"/{id}", cloudsim.Call{Permission: "Update_Load_Balancer_Session", Write: true}, s.updateSession)
	s.route("POST /api/nutanix/v3/vms/list", list("View_Virtual_Machine"), s.listVMsV3)
	s.route("GET /api/nutanix/v3/vms/{id}", read("View_Virtual_Machine"), s.getVMV3)
	s.route("POST /api/nutanix/v3/clusters/list", list("View_Cluster"), listClustersV3)
	s.route("POST /api/nutanix/v3/hosts/list", list("View_Host"), listHostsV3)
	return s
}

// Fleet implements [cloudsim.Simulator].
func (s *Simulator) Fleet() *cloudsim.Fleet { return s.fleet }

// Wire implements [cloudsim.Simulator].
func (s *Simulator) Wire() *cloudsim.Wire { return &s.wire }

// SetVersion makes this an older Prism Central, or upgrades it.
func (s *Simulator) SetVersion(newest Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest = newest
}

func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// smallestPrism is the request rate of an extra-small Prism Central.
var smallestPrism = []cloudsim.Bucket{{Name: "prism-central", PerSecond: 30, Burst: 30}}

// route registers a handler, which runs with the lock held once the caller is
// known and the API version is one that is served.
func (s *Simulator) route(pattern string, call cloudsim.Call, handle func(exchange)) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.wire.Pass(w, r, call, cloudsim.Reply{
			Buckets: smallestPrism,
			Fail:    func(w http.ResponseWriter, fault cloudsim.Fault) { exchange{w: w, r: r}.fault(fault) },
			Serve: func(w http.ResponseWriter, partial bool) {
				s.mu.Lock()
				defer s.mu.Unlock()
				x := exchange{w: w, r: r, partial: partial}
				x.user = s.authenticate(x)
				switch version := x.version(); {
				case x.user == "":
					x.failV3(http.StatusUnauthorized, "AUTHENTICATION_REQUIRED", "Authentication required.")
				case version != "" && (version > s.newest || version != V40 && version != V41 && version != V42):
					x.noSuchPath()
				case s.misdirected && !call.Login:
					x.fault(cloudsim.Denied)
				default:
					s.finishTasks()
					handle(x)
				}
			},
		})
	})
}

func (s *Simulator) versionInfo(x exchange) {
	if s.newest == V3 {
		x.noSuchPath()
		return
	}
	x.reply(http.StatusOK, `{"data":%q}`, s.newest)
}
