// A real OpenID provider for the tests: node provider.js PORT REDIRECT_URI. It makes new keys at each start.
// Its development login takes any password, and a login such as "ana+finance" is ana, in the group finance.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import Provider from "oidc-provider";

const [port, redirect] = process.argv.slice(2);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

function claims(login) {
  const [name, ...groups] = login.split("+");
  return { sub: login, email: `${name}@example.com`, email_verified: name !== "unverified", groups };
}

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  clients: [
    { client_id: "gatepost", client_secret: "a secret: 100% +odd", redirect_uris: [redirect] },
    { client_id: "tool", token_endpoint_auth_method: "none", redirect_uris: [redirect] },
  ],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, login) => ({ accountId: login, claims: () => claims(login) }),
  extraTokenClaims: (_, token) => claims(token.accountId),
  features: {
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({ scope: "api", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
});

provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
process.stdin.on("end", () => process.exit()).resume(); // so that it never outlives the tests
