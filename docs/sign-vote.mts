// Signs an approval, and prints the `resume` signal. It needs Node 22.18 or later, and no package. See signing.md.
//
//   node sign-vote.mts KEY_FILE NAMESPACE FIRST_EXECUTION_ID NAME [GROUP...] < request.json
//
// Temporal must receive the signal within five minutes. To send it later, sign it again.

import { createHash, createPrivateKey, randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";

type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

/** The request, as the person was shown it. A question has no action. */
interface Request {
  id: string;
  revision?: number;
  action?: string | null;
  reason?: string;
  params?: Json;
  not_before?: string | null;
}

/** JSON.parse by itself would round a long whole number, such as an account's. */
function parse(text: string): unknown {
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const digits = context?.source ?? "";
    return /^-?\d+$/.test(digits) && !Number.isSafeInteger(value) ? BigInt(digits) : value;
  });
}

/** It builds the text itself, since an object would put keys such as "10" and "9" back in numeric order. */
function canonical(value: Json): string {
  if (typeof value === "bigint") return value.toString();
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  const members = Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(",")}}`;
}

function callDigest({ action, reason = "", params = null, not_before }: Request): string {
  const seconds = not_before ? Math.floor(Date.parse(not_before) / 1000) : null;
  const call: Json = action ? { action, params, not_before: seconds } : { question: reason, params };
  return createHash("sha256").update(canonical(call)).digest("hex");
}

function jws(payload: object, pem: Buffer): string {
  const parts = [{ alg: "Ed25519" }, payload].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  const signed = parts.join(".");
  return `${signed}.${sign(null, Buffer.from(signed), createPrivateKey(pem)).toString("base64url")}`;
}

const [keyFile, namespace, execution, by, ...groups] = process.argv.slice(2);
if (!by) throw new Error("Give the key's file, the namespace, the run's first execution id, and who votes.");
const request = parse(readFileSync(0, "utf8")) as Request;

const signal = { id: randomUUID(), request_id: request.id, revision: request.revision ?? 1, decision: "approve", by, groups };
const claims = { signal, namespace, execution, call: callDigest(request), iat: Math.floor(Date.now() / 1000) };
console.log(JSON.stringify({ ...signal, signature: jws(claims, readFileSync(keyFile)) }));
