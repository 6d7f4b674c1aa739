"""The kinds that only installation deals with."""

from visibility.model import kinds
from visibility.model.kinds import Kind

_RBAC = "rbac.authorization.k8s.io/v1"
_ADMISSION = "admissionregistration.k8s.io/v1"
_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"

ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews")
CERTIFICATE = Kind("cert-manager.io/v1", "Certificate", "certificates")
CLUSTER_ROLE = Kind(_RBAC, "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDING = Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
FLOW_SCHEMA = Kind(_FLOW_CONTROL, "FlowSchema", "flowschemas")
ISSUER = Kind("cert-manager.io/v1", "Issuer", "issuers")
POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")
POLICY_BINDING = Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)
PRIORITY_LEVEL = Kind(_FLOW_CONTROL, "PriorityLevelConfiguration", "prioritylevelconfigurations")
ROLE = Kind(_RBAC, "Role", "roles")
ROLE_BINDING = Kind(_RBAC, "RoleBinding", "rolebindings")
SELF_ACCESS_REVIEW = Kind(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews"
)
SERVICE = Kind("v1", "Service", "services")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")

# The server works without these, and a managed control plane may refuse them.
FLOW_CONTROL = (PRIORITY_LEVEL, FLOW_SCHEMA)

# These make kube-apiserver call the server, so they harm the cluster while there is none.
REGISTRATIONS = (kinds.API_SERVICE, kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)

# Each needs only those before it. Removal goes the other way.
INSTALL_ORDER = (
    kinds.CRD,
    POLICY,
    POLICY_BINDING,
    kinds.NAMESPACE,
    kinds.CONFIG_MAP,
    SERVICE_ACCOUNT,
    CLUSTER_ROLE,
    ROLE,
    CLUSTER_ROLE_BINDING,
    ROLE_BINDING,
    PRIORITY_LEVEL,
    FLOW_SCHEMA,
    SERVICE,
    DISRUPTION_BUDGET,
    DEPLOYMENT,
    ISSUER,
    CERTIFICATE,
    *REGISTRATIONS,
)
